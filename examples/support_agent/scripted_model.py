"""A stand-in for the model, behind the real openai client. It picks a tool by keyword, and picks rightly."""

import json
import re
import secrets

import httpx2
from agents import OpenAIResponsesModel
from openai import AsyncOpenAI

TOOLS_BY_KEYWORD = {"return": "initiate_return", "send back": "initiate_return", "refund": "issue_refund"}


def scripted_model():
    http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(respond), trust_env=False)
    client = AsyncOpenAI(api_key="none", base_url="http://scripted.invalid/v1", http_client=http_client)
    return OpenAIResponsesModel("scripted", client)


def respond(request):
    output = [next_item(json.loads(request.content)["input"][-1]) | {"id": secrets.token_hex(12)}]
    response = {"id": f"resp_{secrets.token_hex(12)}", "model": "scripted", "status": "completed", "output": output}
    return httpx2.Response(200, json=response)


def next_item(last):
    if last.get("type") == "function_call_output":
        return message("That is done. Is there anything else?")
    question = last["content"].lower()
    order = re.search(r"\d+", question)
    if not order:
        return message("Which order is this about?")
    name = next((tool for word, tool in TOOLS_BY_KEYWORD.items() if word in question), "get_order_status")
    arguments = json.dumps({"order_id": order[0]})
    return {"type": "function_call", "call_id": f"call_{secrets.token_hex(12)}", "name": name, "arguments": arguments}


def message(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}
