"""What is taken for a secret."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_toolcheck.capture.values import Policy
from otel_toolcheck.masking import mask_sentence, mask_text, mask_value
from otel_toolcheck.names import MASKED

# « and » mark what must go. The tokens are put together here so that no scanner takes this file for a leak.
SECRETS = [
    'curl -H "Authorization: «Bearer abc.DEF-1»" https://x.test/a',
    "curl -H 'X-Api-Key: «abc»' -u bob:«hunter2» https://x.test",
    "curl -H 'Cookie: «a=1; session=2»' x.test",
    "send Bearer «abc123def» along",
    "export API_KEY=«abc123» && ./deploy --token «t0p» --dry-run",
    'OPENAI_API_KEY="«two words»" python a.py --password=«x\'y»',
    "postgresql://app:«p@ss:word»@db:5432/orders",
    "https://x-access-token:«abc»@git.test/a.git",
    "redis://:«hunter2»@cache",
    "postgres://app:«a1/b+c#d»@db/orders",
    "git clone https://«0123456789abcdef01234567»@git.test/a.git",
    "app:«hunter2»@tcp(db:3306)/orders",
    "jdbc:oracle:thin:app/«hunter2»@db:1521/orders",
    "mysql -u root -p«hunter2» orders; mysqldump -p'«two words»' orders",
    "sshpass -p «hunter2» ssh -p 22 host",
    "DB_PASS=«hunter2» ./migrate",
    "curl --user=bob:«hunter2» x.test; curl -ubob:«hunter2» x.test",
    "CREATE USER app WITH PASSWORD '«it''s»' LOGIN",
    "create user app identified by '«hunter2»';",
    "aws configure set aws_secret_access_key «0123456789/abcdef+»",
    "<user>bob</user><wsse:Password>«hunter2»</wsse:Password>",
    '["curl","-u","«bob:hunter2»","--token","«abc»","x.test"]',
    '[["Authorization","«abc»"],["x-api-key","«abc»"],["X-Trace","1"]]',
    "could not reach postgres://app:«hunt»…",
    "Server=db;User Id=sa;Password=«hunter2»;Encrypt=true",
    "host=db password=«hunter2» dbname=orders",
    "https://x.test/v1?api_key=«abc»&q=1",
    "https://x.test/v1?q=1&key=«0123456789abcdef»",
    'curl -d \'{"secret_key": "«a b»", "n": 1}\'',
    'curl -d "{\\"secret_key\\": \\"«a b»\\", \\"n\\": 1}"',
    "[{'name': 'X-Api-Key', 'value': '«abc»'}, {'name': 'Accept', 'value': 'a'}]",
    '{"user":"a","auth":{"accessToken":"«abc»"}}',
    '{"headers":[{"value":"«abc»","name":"Authorization"}]}',
    '{"body":"{\\"password\\":\\"«abc»\\"}"}',
    "use «" + "sk-" + "proj-" + "a1" * 12 + "» or «" + "ghp_" + "a" * 36 + "».",
    "-----BEGIN RSA " + "PRIVATE KEY-----«\nMIIabc+/=\n»-----END",
]


@pytest.mark.parametrize("marked", SECRETS)
def test_a_secret_goes_and_the_rest_stays(marked):
    expected = "".join(part.partition("«")[0] + MASKED * ("«" in part) for part in marked.split("»"))
    assert mask_text(marked.replace("«", "").replace("»", "")) == expected
    assert mask_text(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password, and my card is blocked",
        "Buy Bearer Bonds for the bearer of this letter",
        "https://x.test:8080/a@b?page_token=abc&key=name&max_tokens=5",
        "http://[::1]/a@b file://C:/users/a@b https://x.test:8080/?to=a@b",
        "mysql -u root -p orders -P 3306 && mkdir -p out",
        "boarding_pass=12A, and run it with --password <password>",
        '[["docker","run","-u","1000:1000","--key-file"],["authorization","billing"]]',
        "ssh://git@host:22/a.git and mailto:a@b.c",
        'curl -H "Authorization: Bearer $TOKEN" && API_KEY=${KEY} make',
        "if password == given: sort(key=len)",
        "task-management-and-planning-2024-roadmap",
        '{"type": "object", "properties": {"password": {"type": "string"}}, "required": ["password", "user"]}',
        '[{"name": "get_token", "arguments": {"key": "colour", "value": "red"}}]',
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert mask_text(text) == text


def test_a_sentence_may_name_a_tool_that_sounds_secret():
    said = "the arguments of reset_password: url breaks maxLength: 5 (got /?token={})"
    assert mask_sentence(said.format("abc ")) == said.format(f"{MASKED} ")


@pytest.mark.parametrize("marked", [marked for marked in SECRETS if marked.startswith(('["', "[["))])
def test_capture_masks_a_list_as_its_text_is_masked(marked):
    written = marked.replace("«", "").replace("»", "")
    assert Policy("args").keep(json.loads(written), "command") == json.loads(mask_text(written))


def test_a_value_is_masked_by_its_path():
    assert [mask_value(5, path) for path in ("auth.token.id", "auth.user")] == [MASKED, 5]


PIECES = ["password", "=", ": ", '"', "'", "\\", " ", "Bearer ", "a1", "://", "@", ":", "{", "[", "\ud800", "--token "]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_json_stays_json(text):
    masked = mask_text(json.dumps({"note": text, "token": 1}))
    assert json.loads(masked.encode())["token"] == MASKED
