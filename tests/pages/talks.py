"""Conversations, sub-agents and missing steps, for the pages that are read in order."""

from otel_toolcheck import names
from tests.pages.support import HOSTILE, MINUTE
from tests.traces import START_NS, Call, Trace, agent_run, reply, result, user

ODD_ID = "-a/b?c=d&e#f 'é' $HOME 100%"
CONTRACTS = """
contracts:
  - name: refunds
    scope: conversation
    when: {service: shop}
    order: [{tool: issue_refund, after: [verify_identity, verify_code]}]
  - name: booking
    when: {intent: book}
    sequence: [list_rooms, get_quote, book_room]
  - name: receipts
    severity: warning
    when: {intent: pay}
    required: [charge, send_receipt]
    order: [{tool: charge, followed_by: log_payment}]
  - name: visit
    scope: conversation
    when: {service: clinic}
    sequence: [greet, triage, treat]
"""


def talk(conversation, *turns, service="shop", minute=0):
    """Each turn is a question, and the calls made for it."""
    return [
        span
        for number, (question, *calls) in enumerate(turns)
        for span in agent_run(
            *calls,
            service=service,
            conversation=conversation,
            question=question,
            answer=f"answer {number + 1}",
            start_ns=START_NS + (minute + number) * MINUTE,
        )
    ]


def delegating():
    """A boss asks two sub-agents of one name at once. Their spans hang under the calls' spans."""
    trace = Trace("office")
    boss = trace.agent("boss", attributes={"gen_ai.conversation.id": "team"})
    calls = [Call("ask", {"about": topic}, f"all about {topic}") for topic in ("rain", "trains")]
    history = [user("Plan my trip")]
    trace.chat(boss, calls, history)
    spans = [trace.tool(boss, call) for call in calls]
    for span, tool in zip(spans[::-1], ("timetable", "weather"), strict=True):
        trace.loop(trace.agent("expert", span), tool, answer=f"the {tool} is fine")
    spans[0].end_ns = spans[1].end_ns = trace.clock + 6 * 10**6
    trace.chat(boss, [], [*history, reply(calls), *map(result, calls)], "Take the train")
    return trace.spans


def spanless(tool):
    """The call that starts another agent has no span."""
    trace, call = Trace("office"), Call(tool)
    boss = trace.agent("boss")
    trace.chat(boss, [call], [user("hello")])
    trace.loop(trace.agent("expert", boss), "weather")
    trace.chat(boss, [], [user("hello"), reply([call]), result(call)])
    return trace.spans


def counted(lose):
    """A run whose spans our capture counted, less the span at this place."""
    trace = Trace("lossy")
    root = trace.agent(attributes={names.LLM_CALLS: 3, names.TOOL_CALLS: 2})
    for place, span in enumerate(trace.loop(root, "look", "pay")[1:], 2):
        span.attributes[names.TURN] = place // 2
    del trace.spans[lose]
    return trace.spans


def padded():
    """Two runs whose ids are as long as printed ids get."""
    trace = Trace("legacy")
    trace.trace_id = f"{1:032x}"
    root = trace.span("batch")
    for _ in range(2):
        trace.loop(trace.agent(parent=root), "look", question="padded")
    return trace.spans


def scenes():
    three = Trace("batch")
    root = three.span("nightly")
    for tools in (
        ["list_rooms", "get_quote", "book_room"],
        ["list_rooms", "book_room"],
        ["list_rooms", "haggle", "book_room"],
    ):
        three.loop(three.agent(parent=root, attributes={"toolcheck.intent": "book"}), *tools)

    coded = Trace("office")
    root, outer = coded.agent(), Call("checkout")
    coded.chat(root, [outer], [user("hello")])
    coded.tool(coded.tool(root, outer), Call("charge_card", id=None))
    coded.chat(root, [], [user("hello"), reply([outer]), result(outer)])

    cut = agent_run("list_rooms", "get_quote", "book_room", service="lossy", intent="book")
    late = Trace("lossy")
    root = late.agent(attributes={"gen_ai.conversation.id": "late"})
    late.chat(root, [], [user("one"), reply(), user("two"), reply(), user("three")])
    blind = Trace("blind")
    blind.chat(blind.agent(attributes={"gen_ai.conversation.id": "blind"}), None)
    return {
        "refund": talk(
            "chat-7",
            ("Where is order 1182?", Call("get_order", {"order": 1182}, {"state": "lost"})),
            ("Then refund it", "get_policy", Call("issue_refund", {"order": 1182, "amount": 64})),
            ("Thanks",),
        ),
        "odd": talk(ODD_ID, ("Mein Zimmer in Zürich", "verify_code"), ("Geld zurück", "issue_refund"), minute=10),
        "hostile": talk(HOSTILE + "\u202e", (HOSTILE, Call(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE)), service=HOSTILE),
        "namesake": talk("visit-1", ("my balance", "get_balance"), service="bank"),
        "visit": talk("visit-1", ("hello", "greet"), ("it hurts", "treat"), service="clinic"),
        "three": three.spans,
        "paid": agent_run("charge", "thank", service="till", intent="pay"),
        "team": delegating(),
        "spanless": spanless("ask_expert"),
        "handed": spanless("transfer_to_expert"),
        "coded": coded.spans,
        "no_middle": cut[:3] + cut[4:],
        "no_end": agent_run("list_rooms", service="lossy", intent="book")[:-1],
        "no_tool_span": counted(lose=4),
        "no_answer": counted(lose=5),
        "padded": padded(),
        "late": late.spans,
        "blind": blind.spans,
    }
