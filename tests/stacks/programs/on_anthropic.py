import anthropic
from rooms import QUESTION, SCHEMAS, URL, done, run_tool

model = anthropic.Anthropic(base_url=URL).messages
tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
history = [{"role": "user", "content": QUESTION}]
while (block := model.create(model="m", max_tokens=9, messages=history, tools=tools).content[0]).type != "text":
    result, failed = run_tool(block.name, block.input)
    answer = {"type": "tool_result", "tool_use_id": block.id, "content": result, "is_error": failed}
    history += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [answer]}]
done("plain", block.text)
