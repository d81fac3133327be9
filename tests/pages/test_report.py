import base64
import hashlib
import shutil

import pytest

from tests.pages.support import HOSTILE, Document


@pytest.fixture
def write(cli, db, shop, tmp_path):
    shutil.copy(shop.db, db)

    def run(*arguments):
        out = tmp_path / "reports" / "report.html"
        return cli("report", "--out", out, *arguments), Document(out.read_text(encoding="utf-8"))

    return run


@pytest.mark.parametrize(
    ("selection", "status", "title"),
    [
        ([], 1, "Failed"),
        (["--until", "2026-09-01T00:02Z"], 0, "Passed"),
        (["--since", "2026-09-01T00:05Z"], 3, "Too little could be judged"),
        (["--service", "nobody"], 3, "Too little could be judged"),
    ],
)
def test_the_status_is_that_of_check(cli, write, shop, selection, status, title):
    result, report = write(shop.contracts, *selection)
    assert result.returncode == cli("check", shop.contracts, *selection).returncode == status
    assert title in report.texts("title")[0]


def test_the_report_needs_no_other_file_and_keeps_span_text_as_text(write, shop):
    result, report = write(shop.contracts)
    assert result.stdout.endswith("report.html. Failed: 2 violations, 2 warnings, 1 unknown verdict in 8 runs.\n")
    report.assert_inert()
    assert HOSTILE in report.texts(".tool")
    anchors = {f"#{element.get('id')}" for element in report.root.iter()}
    assert {link.get("href") for link in report.all("a") if link.get("href")} <= anchors
    assert f"#run-{shop.ids['skipped']}" in anchors
    assert "✕ missing first difference" in report.text
    (style,) = report.all("style")
    policy = next(meta.get("content") for meta in report.all("meta") if meta.get("http-equiv"))
    assert f"style-src 'sha256-{base64.b64encode(hashlib.sha256(style.text.encode()).digest()).decode()}'" in policy


def test_bad_options_are_named_and_nothing_is_overwritten(cli, db, shop, tmp_path):
    shutil.copy(shop.db, db)
    for arguments, said in [
        (["--out", db], "would overwrite"),
        (["--out", tmp_path], "--out: cannot write"),
        (["--out", tmp_path / "r.html", "--trace-url", "javascript:alert('{trace_id}')"], "--trace-url"),
    ]:
        result = cli("report", *arguments)
        assert result.returncode == 2
        assert said in result.stderr
    assert db.read_bytes() == shop.db.read_bytes()
