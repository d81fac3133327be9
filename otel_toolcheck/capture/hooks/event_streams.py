"""Getting a model call's reply from an SDK that hands over decoded events, and not an HTTP response."""

from collections.abc import Callable
from typing import Any, Self

import wrapt

from otel_toolcheck.capture.bodies import Body
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.model_calls import ModelCall

# Writes one of the SDK's events as server-sent events.
Encode = Callable[[Any], bytes]


def server_sent(json: str | bytes) -> bytes:
    data = json.encode(errors="surrogatepass") if isinstance(json, str) else json
    return b"data: " + data.replace(b"\n", b" ") + b"\n\n"


def tapped(call: ModelCall, stream: Any, encode: Encode) -> Any:
    """A proxy of the stream. The call ends when that is exhausted, fails, is closed or is garbage-collected."""
    body = Body(call, "text/event-stream")
    call.watch(body)
    if not hasattr(stream, "__aiter__"):
        return _SyncTap(stream, body, encode)
    return (_EitherTap if hasattr(stream, "__iter__") else _AsyncTap)(stream, body, encode)


class Tap(wrapt.ObjectProxy):  # type: ignore[misc]
    def __init__(self, stream: Any, body: Body, encode: Encode) -> None:
        super().__init__(stream)
        self._self_body = body
        self._self_encode = encode
        self._self_events: Any = None

    @never_raises
    def _note(self, event: Any) -> None:
        self._self_body.add(self._self_encode(event))

    def end_call(self, error: BaseException | None = None) -> None:
        self._self_body.end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def __getattr__(self, name: str) -> Any:
        """Callers ask whether a stream has `close` or `aclose`, so we have each only if it does."""
        found = super().__getattr__(name)
        if name == "close":

            def close() -> Any:
                self.end_call()
                return found()

            return close
        if name == "aclose":

            async def aclose() -> Any:
                self.end_call()
                return await found()

            return aclose
        return found

    def __del__(self) -> None:
        self.end_call()


class _SyncTap(Tap):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            if self._self_events is None:
                self._self_events = iter(self.__wrapped__)
            event = next(self._self_events)
        except BaseException as error:
            self.end_call(error)
            raise
        self._note(event)
        return event

    def __enter__(self) -> Self:
        self.__wrapped__.__enter__()
        return self

    def __exit__(self, *failure: Any) -> Any:
        self.end_call()
        return self.__wrapped__.__exit__(*failure)


class _AsyncTap(Tap):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            if self._self_events is None:
                self._self_events = aiter(self.__wrapped__)
            event = await anext(self._self_events)
        except BaseException as error:
            self.end_call(error)
            raise
        self._note(event)
        return event

    async def __aenter__(self) -> Self:
        await self.__wrapped__.__aenter__()
        return self

    async def __aexit__(self, *failure: Any) -> Any:
        self.end_call()
        return await self.__wrapped__.__aexit__(*failure)


class _EitherTap(_SyncTap, _AsyncTap):
    pass
