import json

import openai
from rooms import QUESTION, SCHEMAS, URL, done, run_tool

client = openai.OpenAI(base_url=URL)
tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()]
history = [{"role": "user", "content": QUESTION}]
while (reply := client.chat.completions.create(model="m", messages=history, tools=tools).choices[0].message).tool_calls:
    (call,) = reply.tool_calls
    result, _ = run_tool(call.function.name, json.loads(call.function.arguments))
    history += [reply, {"role": "tool", "tool_call_id": call.id, "content": result}]
done("plain", reply.content)
