"""Bedrock's Converse on the real botocore, where a call does not go as planned. tests/stacks has the ordinary ones."""

import gc
import io
import json

import botocore.session
import pytest
import urllib3
from botocore.awsrequest import AWSResponse
from botocore.eventstream import EventStream
from botocore.exceptions import ClientError

from tests.capture.wire import QUOTE
from tests.stacks.model_server import aws_frame, converse, converse_events

QUESTION = {"role": "user", "content": [{"text": "Book Focus."}]}
FRAMES = list(map(aws_frame, converse_events([QUOTE])))


@pytest.fixture(scope="module")
def bedrock():
    """A client whose requests never leave it: the next one is answered with this body."""
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "endpoint_url": "http://127.0.0.1:9"}
    client = botocore.session.Session().create_client("bedrock-runtime", "us-east-1", **keys)
    replies = []
    client.meta.events.register("before-send", lambda **_: replies.pop())

    def answering(body, status=200):
        raw = urllib3.HTTPResponse(io.BytesIO(body), preload_content=False)
        replies.append(AWSResponse("", status, {}, raw))
        return client

    return answering


@pytest.mark.parametrize("closed", [True, False])
def test_a_stream_left_inside_the_arguments(spans, landed, bedrock, closed):
    stream = bedrock(b"".join(FRAMES)).converse_stream(modelId="m", messages=[QUESTION])["stream"]
    assert type(stream) is EventStream
    assert len(list(zip(range(3), stream, strict=False))) == 3
    assert spans == []
    if closed:
        stream.close()
    else:
        del stream
        gc.collect()
    assert spans.requests() == [("call_1", "get_quote", None)]
    assert landed(spans, "SELECT complete FROM runs") == [(False,)]


def test_an_error_in_mid_stream(spans, bedrock):
    failure = aws_frame(("throttlingException", {"message": "slow down"}), "exception")
    stream = bedrock(FRAMES[0] + failure).converse_stream(modelId="m", messages=[QUESTION])["stream"]
    with pytest.raises(ClientError, match="slow down"):
        list(stream)
    stream.close()
    assert spans.values("error.type", "llm_call") == ["throttlingException"]


def test_a_refused_request(spans, bedrock):
    with pytest.raises(ClientError):
        bedrock(b'{"message": "no"}', 400).converse(modelId="m", messages=[QUESTION])
    assert spans.values("error.type", "llm_call") == ["ClientError"]


def test_a_json_result_that_reports_an_error_and_the_offered_tools(spans, bedrock):
    tools = [{"toolSpec": {"name": "get_quote", "inputSchema": {"json": {}}}}, {"cachePoint": {"type": "default"}}]
    request = {"modelId": "m", "toolConfig": {"tools": tools, "toolChoice": {"any": {}}}}
    reply = bedrock(json.dumps(converse([QUOTE])).encode()).converse(messages=[QUESTION], **request)
    result = {"toolResult": {"toolUseId": "call_1", "content": [{"json": {"error": "no rates"}}]}}
    history = [QUESTION, reply["output"]["message"], {"role": "user", "content": [result]}]
    bedrock(json.dumps(converse("Sorry")).encode()).converse(messages=history, **request)
    assert spans.shapes() == [(2, [])]
    assert [part["is_error"] for part in spans.parts("input", 1)] == [True]
    assert spans.values("toolcheck.tool_choice", "llm_call") == ["required"] * 2
    assert [tool["name"] for tool in json.loads(spans[0].attributes["gen_ai.tool.definitions"])] == ["get_quote"]


def test_invoke_model_is_named_as_not_covered_unless_it_embeds(spans, bedrock, caplog):
    bedrock(b"{}").invoke_model(modelId="amazon.titan-embed-text-v2:0", body=b"{}")
    assert caplog.messages == []
    for _ in range(2):
        bedrock(b"{}").invoke_model(modelId="anthropic.claude", body=b"{}")
    assert ["Bedrock's InvokeModel is not covered" in message for message in caplog.messages] == [True]
    assert spans == []
