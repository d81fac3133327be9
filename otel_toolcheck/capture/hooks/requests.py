"""Wrapping the function of an SDK that sends a model call."""

import functools
from collections.abc import Callable
from typing import Any

from otel_toolcheck.capture import foreign, state
from otel_toolcheck.capture.apis.shapes import Reply
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.session import Session

# Given the function's arguments, starts the call. None if it is no model call.
Begin = Callable[[Session, tuple[Any, ...], dict[str, Any]], ModelCall | None]
# Given what the function returned, ends the call or taps its stream. It may return a stand-in for the caller to get.
Read = Callable[[ModelCall, Any], Any]


def recording_session() -> Session | None:
    """None where a model call is not to be recorded, as inside a gateway's call that already is."""
    return None if state.calling.get() or foreign.suppressed() else state.session


@never_raises
def begin_call(begin: Begin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
    session = recording_session()
    return begin(session, args, kwargs) if session else None


@never_raises
def _read(read: Read, call: ModelCall, result: Any) -> Any:
    try:
        return read(call, result)
    except Exception:
        call.end(Reply())
        raise


def sending(begin: Begin, read: Read, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(*args: Any, **kwargs: Any) -> Any:
        call = begin_call(begin, args, kwargs)
        if call is None:
            return original(*args, **kwargs)
        with call:
            result = original(*args, **kwargs)
        return result if (tap := _read(read, call, result)) is None else tap

    return send


def sending_async(begin: Begin, read: Read, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def send(*args: Any, **kwargs: Any) -> Any:
        call = begin_call(begin, args, kwargs)
        if call is None:
            return await original(*args, **kwargs)
        with call:
            result = await original(*args, **kwargs)
        return result if (tap := _read(read, call, result)) is None else tap

    return send
