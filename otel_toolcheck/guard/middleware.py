"""A guard as the middleware of an MCP server."""

import dataclasses
import zlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from otel_toolcheck.guard.history import History, Situation, json_data, unknown_situation

if TYPE_CHECKING:
    from otel_toolcheck.guard.api import Guard

MOST_CONVERSATIONS = 10_000
_FORGOTTEN_SLOTS = 1 << 22

# The tool that the middleware has let through, so that a @tool behind it is not decided on again.
passed: ContextVar[list[str]] = ContextVar("toolcheck.passed")


class Middleware:
    def __init__(
        self,
        guard: "Guard",
        conversation: Callable[[Any], str | None] | None,
        attributes: Callable[[Any], Mapping[str, Any]] | None,
    ) -> None:
        self._guard, self._conversation, self._attributes = guard, conversation, attributes
        self._histories: OrderedDict[str, tuple[History, History]] = OrderedDict()
        # By a hash of their keys, the conversations that were dropped. One that comes back must not start afresh.
        self._forgotten = bytearray(_FORGOTTEN_SLOTS if conversation else 0)

    async def __call__(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        if ctx.method != "tools/call":
            return await call_next(ctx)
        params, guard = ctx.params or {}, self._guard
        tool = str(params.get("name"))
        asked = tool, params.get("arguments"), lambda: self._situation(ctx)
        decision, admission = guard._judge(*asked)
        if guard._needs_approval(decision) and await guard._approves_async(decision):
            decision, admission = guard._judge(*asked, is_approved=True)
        guard._record(decision)
        if guard._refuses(decision):
            return {"resultType": "complete", "content": [{"type": "text", "text": decision.message}], "isError": True}
        token = passed.set([tool])
        try:
            result = await call_next(ctx)
        except BaseException:
            if admission:
                admission.finish(failed=True)
            raise
        finally:
            passed.reset(token)
        if admission and isinstance(result, Mapping) and result.get("resultType") == "input_required":
            admission.cancel()  # the client will send the call again
        elif admission:
            admission.finish(_content(result))
        return result

    def _situation(self, ctx: Any) -> Situation:
        now = unknown_situation()
        if self._attributes:
            now.attributes = json_data(self._attributes(ctx))
        if self._conversation is None or (key := self._conversation(ctx)) is None:
            return now
        history = self._history(str(key))
        return dataclasses.replace(now, run=history[0], conversation=history[1])

    def _history(self, key: str) -> tuple[History, History]:
        """A server cannot tell a conversation's runs apart, so both scopes hold all of its calls."""
        with self._guard._engine.lock:
            if (found := self._histories.get(key)) is None:
                is_partial = bool(self._forgotten[_slot(key)])
                found = self._histories[key] = History(is_partial=is_partial), History(is_partial=is_partial)
                if len(self._histories) > MOST_CONVERSATIONS:
                    self._forgotten[_slot(self._histories.popitem(last=False)[0])] = True
            self._histories.move_to_end(key)
            return found


def _slot(key: str) -> int:
    return zlib.crc32(key.encode(errors="surrogatepass")) % _FORGOTTEN_SLOTS


def _content(result: Any) -> Any:
    """A result as a model would read it: the structured form wraps a plain value in a map of its own."""
    if isinstance(result, Mapping) and result.get("content"):
        return {"content": result["content"], "isError": bool(result.get("isError"))}
    return result
