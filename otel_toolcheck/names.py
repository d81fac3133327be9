"""What our own spans add to the GenAI conventions. Capture writes these and the dialects read them."""

SCOPE = "otel_toolcheck"
EXAMPLE_SCOPE = "toolcheck.example"  # of the spans that stand for a contract's example

KIND = "toolcheck.kind"  # llm_call, tool_use or run
INTENT = "toolcheck.intent"
INPUT = "toolcheck.input"  # on a run span: the question
OUTPUT = "toolcheck.output"  # on a run span: the answer
FUNCTION = "code.function.name"  # on a tool span: the module and qualified name of what ran
PAUSED = "toolcheck.paused"  # true on a span that stopped to wait for approval
REFUSED = "toolcheck.refused"  # true on a tool span that a guardrail stopped before the tool ran
# On a tool span about which a guard had findings: what it decided (allow, ask or block), its mode, and the contracts.
GUARD_ACTION = "toolcheck.guard.action"
GUARD_MODE = "toolcheck.guard.mode"
GUARD_CONTRACTS = "toolcheck.guard.contracts"
RESULT_IS_ERROR = "toolcheck.result_is_error"  # true on a tool span whose result plainly reports an error

# On every model span, its number in the run, from 1. On every tool span, the last turn begun, or 0.
TURN = "toolcheck.turn"
# On the outermost run span only: how many spans with a turn number were started in it, sub-agents included.
LLM_CALLS = "toolcheck.llm_calls"
TOOL_CALLS = "toolcheck.tool_calls"
# True on a run span that we closed ourselves (eviction, exit) while the run might still have gone on.
ABANDONED = "toolcheck.abandoned"

# On a model span.
EARLIER_TURNS = "toolcheck.earlier_turns"  # how many earlier user turns the history replays
EARLIER_MESSAGES = "toolcheck.earlier_messages"  # what the user said in them: a JSON list of text, or null if unknown
TOOL_CHOICE = "toolcheck.tool_choice"  # auto, none, required, or the name of the forced tool
ASKS_IN_TEXT = "toolcheck.asks_in_text"  # action, code or markup: the reply asks for a tool in its text
MAY_RESUME = "toolcheck.may_resume"  # it starts a run with text that may be an earlier request's result
SYSTEM_FINGERPRINT = "toolcheck.system.fingerprint"
TOOLS_FINGERPRINT = "toolcheck.tools.fingerprint"  # the definitions are on some span of the run that has the same
BILLING = "toolcheck.billing"  # JSON: what else its price depends on (messages/billing.py)
OMITTED_MESSAGES = "toolcheck.omitted_messages"  # how many of its input are left out, as an earlier span has them
REPLAYED_RESULTS = "toolcheck.replayed_results"  # with that: at least this many results follow the question

# On the resource: the share of conversations that is recorded, if that is not all.
SAMPLE = "toolcheck.sample"

# The name of a span that stands for dropped spans of its trace, and of its one attribute, which is true.
LOST_SPANS = "toolcheck.lost_spans"

# On a span from another product's export or API.
ORIGINAL_TRACE_ID = "original.trace_id"  # if that was no OpenTelemetry id. Outside our prefix, so that the run keeps it
ORIGINAL_SPAN_ID = "toolcheck.original_span_id"
TRACE_URL = "toolcheck.trace_url"  # the trace's page in the backend that it was pulled from

# How a refusal by the guard begins, so that it can be told from a result in a history.
REFUSAL = "Error: refused by policy"

# What stands in a value that was not recorded whole. A cut string ends in CUT; a cut list has it as its last
# item, and a cut object as a key.
MASKED = "[masked]"
CUT = "…[cut]"

# Whether a recorded span encloses this one, where its counts would suggest otherwise. Live checking reads it.
OUTERMOST = "toolcheck.outermost"
