"""The CPU that one instrumentor adds to OpenAI calls.  usage: openai_calls.py SIDE CASES ROUNDS PLAIN STREAMED DB"""

import contextlib
import gc
import itertools
import json
import sys
import time
from pathlib import Path

import httpx2
import openai
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

_CHUNKS = 50


class Toolcheck:
    around = contextlib.nullcontext

    def __init__(self, db):
        import otel_toolcheck

        self._api, self._db = otel_toolcheck, db

    def on(self):
        self._api.instrument(self._db, land=False)

    def off(self):
        self._api.uninstrument()

    def tally(self):
        return {}  # its spans are counted in the store


class Peer(SpanExporter):
    """Its spans pass the SDK's batch processor, and go no further."""

    around = contextlib.nullcontext

    def __init__(self, side):
        self._spans, self._tally = [], {"spans": 0, "with_request": 0}
        self._provider = TracerProvider()
        self._provider.add_span_processor(BatchSpanProcessor(self))
        self._instrumentor = self._encode = None
        if side.startswith("official"):
            from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

            self._instrumentor = OpenAIInstrumentor()
        elif side == "openinference":
            from openinference.instrumentation.openai import OpenAIInstrumentor

            self._instrumentor = OpenAIInstrumentor()
        if side.endswith("encoded"):
            from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

            self._encode = encode_spans

    def export(self, spans):
        if self._encode:
            self._encode(spans).SerializeToString()
        self._spans += spans
        return SpanExportResult.SUCCESS

    def on(self):
        if self._instrumentor:
            self._instrumentor.instrument(tracer_provider=self._provider)
        else:
            tracer = self._provider.get_tracer("bare")
            self.around = lambda: tracer.start_as_current_span("chat")

    def off(self):
        self._provider.force_flush()
        if self._instrumentor:
            self._instrumentor.uninstrument()
        self.around = contextlib.nullcontext

    def tally(self):
        self._tally["spans"] += len(self._spans)
        self._tally["with_request"] += sum("call_reply" in str(dict(span.attributes)) for span in self._spans)
        self._spans.clear()
        return self._tally


def _reply(case, streamed):
    head = {"id": f"chatcmpl-{case['reply']['id'][-16:]}", "created": 1, "model": "gpt-4o-2024-08-06"}
    usage = {"prompt_tokens": 900, "completion_tokens": 48, "total_tokens": 948}
    call = case["reply"]
    if not streamed:
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
        return [json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage}).encode()]
    text, pieces = call["function"]["arguments"], _CHUNKS - 3
    cuts = [len(text) * number // pieces for number in range(pieces + 1)]
    opening = call | {"index": 0, "function": call["function"] | {"arguments": ""}}
    deltas = [{"role": "assistant", "tool_calls": [opening]}]
    deltas += [
        {"tool_calls": [{"index": 0, "function": {"arguments": text[a:b]}}]} for a, b in itertools.pairwise(cuts)
    ]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}, {"choices": [], "usage": usage}]
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return [f"data: {event}\n\n".encode() for event in [*events, "[DONE]"]]


def added_microseconds(side, cases, tools, rounds, calls, streamed):
    """Each call is made twice in a row, seen and unseen, so that a slow spell of the machine hits both."""
    replies = []
    headers = {"content-type": "text/event-stream" if streamed else "application/json"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=iter(replies.pop())))
    seen, unseen = (openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport)) for _ in range(2))
    # Instrumentors patch classes. Methods that are bound before that escape them.
    unseen.request, create_unseen = unseen.request, unseen.chat.completions.create
    options = {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}

    def cpu(case, on):
        replies.append(_reply(case, streamed))
        create, around = (seen.chat.completions.create, side.around) if on else (create_unseen, contextlib.nullcontext)
        started = time.thread_time()
        with around():
            reply = create(model="gpt-4o", messages=case["messages"], tools=tools, **options)
            if streamed and sum(1 for _ in reply) != _CHUNKS:
                raise SystemExit("a stream lost chunks")
        return time.thread_time() - started

    def one_round():
        side.on()
        gc.collect()
        spent, elsewhere = {True: 0.0, False: 0.0}, time.process_time() - time.thread_time()
        for number, case in enumerate(itertools.islice(cases, calls)):
            for on in (False, True) if number % 2 else (True, False):
                spent[on] += cpu(case, on)
        ending = time.thread_time()
        side.off()
        # The end of the round, and all that other threads did in it.
        spent[True] += time.process_time() - ending - elsewhere
        side.tally()
        return (spent[True] - spent[False]) / calls * 1e6

    one_round()  # to warm the caches
    gc.collect()
    gc.freeze()  # or each collection above would walk the imported modules
    return [one_round() for _ in range(rounds)]


def main(name, file, rounds, plain, streamed, db):
    document = json.loads(Path(file).read_text())
    side = Toolcheck(db) if name == "ours" else Peer(name)
    cases = itertools.cycle(document["cases"])
    figures = {
        "plain": added_microseconds(side, cases, document["tools"], int(rounds), int(plain), streamed=False),
        "streamed": added_microseconds(side, cases, document["tools"], int(rounds), int(streamed), streamed=True),
        "calls": (int(rounds) + 1) * (int(plain) + int(streamed)),
    }
    print(json.dumps(figures | side.tally()))


if __name__ == "__main__":
    main(*sys.argv[1:])
