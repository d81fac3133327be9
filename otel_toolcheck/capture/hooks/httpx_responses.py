"""Getting a model call's reply from what an SDK on httpx returns.

A stream is tapped under the SDK, on the HTTP response's bytes. So the caller's stream stays the SDK's own object, and
every way to read or close it (helpers, raw lines, another task) passes the same place.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import wrapt

from otel_toolcheck.capture.apis.shapes import Reply
from otel_toolcheck.capture.bodies import Body
from otel_toolcheck.capture.faults import never_raises
from otel_toolcheck.capture.model_calls import ModelCall
from otel_toolcheck.capture.values import fields


@never_raises
def read_reply(call: ModelCall, result: Any) -> None:
    """End the call, now or when its body has been read. `result` is a model, a stream or a raw response's wrapper."""
    try:
        if type(result) is dict or hasattr(result, "__pydantic_fields_set__"):
            call.end(call.api.reply(fields(result)))
            return
        response = getattr(result, "http_response", None) or getattr(result, "response", result)
        if hasattr(response, "is_closed"):
            _watch(call, response)
        else:
            call.end(Reply())
    except Exception:
        call.end(Reply())
        raise


def _watch(call: ModelCall, response: Any) -> None:
    body = Body(call, response.headers.get("content-type", "") if call.streamed else "")
    call.watch(body)
    if hasattr(response, "_content"):  # already read, as most mock transports hand it over
        body.add(response.content)
        body.end()
    elif response.is_closed:
        body.end()
    else:
        if encoding := response.headers.get("content-encoding"):
            copy = type(response)(200, headers={"content-encoding": encoding}, stream=response.stream)
            body.decompress = copy._get_content_decoder().decode  # a decoder has state, so we need our own
        response.stream = _Tap(response.stream, body)


class _Tap(wrapt.ObjectProxy):  # type: ignore[misc]
    """A proxy, because httpx and the SDKs check the stream's class and keep attributes on it."""

    def __init__(self, stream: Any, body: Body) -> None:
        super().__init__(stream)
        self._self_body = body
        self._self_read = False

    def __iter__(self) -> Iterator[bytes]:
        add = self._self_body.add
        try:
            for chunk in self.__wrapped__:
                add(chunk)
                yield chunk
        except GeneratorExit:
            raise
        except BaseException as error:
            self._self_body.end(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._self_read:  # openai drains the connection after the last event
            self._self_body.end()
        self._self_read = True
        add = self._self_body.add
        chunks = self.__wrapped__.__aiter__()
        try:
            async for chunk in chunks:
                add(chunk)
                yield chunk
        except GeneratorExit:
            if close := getattr(chunks, "aclose", None):
                await close()
            raise
        except BaseException as error:
            self._self_body.end(error)
            raise

    def close(self) -> None:
        self._self_body.end()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_body.end()
        await self.__wrapped__.aclose()

    def __del__(self) -> None:
        self._self_body.end()
