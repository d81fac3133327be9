"""A support agent on the OpenAI Agents SDK, whose registry wires one tool to the wrong function.

python agent.py                            answers the sample questions
python agent.py "Where is order 1001?"     answers one
SUPPORT_REGISTRY=fixed python agent.py     uses the mended registry
"""

import inspect
import json
import os
import sys

from agents import Agent, FunctionTool, Runner, set_tracing_disabled
from scripted_model import scripted_model

set_tracing_disabled(True)  # the SDK's own upload of traces to OpenAI

QUESTIONS = ["Where is order 1001?", "I want to return order 1002.", "Please refund order 1003."]


def get_order_status(order_id):
    """Say where an order is."""
    return {"order_id": order_id, "status": "shipped"}


def initiate_return(order_id):
    """Send the customer a label to return an order."""
    return {"order_id": order_id, "label": "sent"}


def issue_refund(order_id):
    """Pay an order's price back."""
    return {"order_id": order_id, "refunded": True}


FIXED = {"get_order_status": get_order_status, "initiate_return": initiate_return, "issue_refund": issue_refund}
# The fault: whoever asks to return an order is refunded at once, and keeps the goods.
REGISTRIES = {"fixed": FIXED, "miswired": FIXED | {"initiate_return": issue_refund}}


def make_tool(name, implementation):
    async def invoke(context, arguments):
        return json.dumps(implementation(**json.loads(arguments)))

    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    description = inspect.getdoc(FIXED[name])
    return FunctionTool(name=name, description=description, params_json_schema=schema, on_invoke_tool=invoke)


def build_agent(registry=None):
    functions = REGISTRIES[registry or os.environ.get("SUPPORT_REGISTRY", "miswired")]
    return Agent(
        name="support",
        instructions="You help customers with their orders.",
        tools=[make_tool(name, function) for name, function in functions.items()],
        model=scripted_model(),
    )


def ask(question, registry=None):
    return Runner.run_sync(build_agent(registry), question).final_output


if __name__ == "__main__":
    for question in sys.argv[1:] or QUESTIONS:
        print(f"{question}\n  {ask(question)}")
