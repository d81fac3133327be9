import re
import shlex
from pathlib import Path

import pytest
import yaml

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.watch.config import Config, load_config
from otel_toolcheck.watch.metrics import WatchCollector
from tests.drift.traffic import SKIPPED, steady
from tests.watch.rounds import QUOTED, rows

ROOT = Path(__file__).parents[2]
SCHEDULE = ROOT / "collector" / "schedule"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evry: 1m", "watch.yaml:1:1: evry: unknown key; did you mean 'every'?"),
        ("every: 60", "watch.yaml:1:1: every: '60' is not a duration"),
        ("drift:\n  window: 0s", "watch.yaml:2:3: drift.window: '0s' must be at least a second"),
        ("drift: {season: 2d}", "drift.season: '2d' is not a season"),
        ("drift: {budget: 5}", "drift.budget: it should be less than or equal to 0.5"),
        ("notify: [{name: a}]", "notify[0]: give either webhook or slack"),
        ("notify: [{webhook: 'file:///hook'}]", "notify[0].webhook: this is not an http:// or https:// address"),
        ("notify: [{slack: '${NO_SUCH_VARIABLE}'}]", "the environment variable NO_SUCH_VARIABLE is not set"),
        ("notify: [{slack: 'http://a'}, {slack: 'http://b'}]", "notify[1]: another target is called 'slack'"),
        ("contracts: [{name: a}]", "contracts themselves go in those files"),
        ("contracts: [missing.yaml]", "missing.yaml"),
        ("", "expected keys and values"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "watch.yaml").write_text(text)
    with pytest.raises(ToolcheckError, match=re.escape(message)):
        load_config(tmp_path / "watch.yaml")


@pytest.fixture
def example(tmp_path, monkeypatch, hook):
    for name in ("SLACK_WEBHOOK_URL", "PAGER_URL"):
        monkeypatch.setenv(name, hook.url)
    monkeypatch.setenv("PAGER_TOKEN", "token")
    (tmp_path / "contracts.yaml").write_text(QUOTED)
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "watch.md").read_text(), re.DOTALL)
    (tmp_path / "watch.yaml").write_text(text)
    return tmp_path / "watch.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_config_shows_the_defaults_however_it_is_saved(example, encoding, hook):
    example.write_text(example.read_text(), encoding, newline="\r\n")
    loaded = load_config(example)
    defaults = Config()
    assert (loaded.every, loaded.settle, loaded.keep) == (defaults.every, defaults.settle, defaults.keep)
    assert (dict(loaded.drift), dict(loaded.failures)) == (dict(defaults.drift), dict(defaults.failures))
    assert (loaded.contracts, loaded.notify[0].slack) == ([example.parent / "contracts.yaml"], hook.url)


@pytest.mark.slow
def test_the_schedules_run_a_command_that_works(example, db, cli):
    Inbox(db).add(steady(0, 1, 3))
    job = yaml.safe_load((SCHEDULE / "cronjob.yaml").read_text())
    [container] = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    texts = [(SCHEDULE / name).read_text() for name in ("crontab", "toolcheck-watch.service")] + container["command"]
    commands = re.findall(r"toolcheck (watch --once(?: --\w+ \S+)+)", "\n".join(texts))
    assert len(commands) == 3
    for command in commands:
        words = [{"yaml": example, "duckdb": db}.get(word.rpartition(".")[2], word) for word in shlex.split(command)]
        assert cli(*words).returncode == 0


def test_the_cron_job_is_deployed_with_its_image_its_config_and_a_deadline():
    deployed = yaml.safe_load((SCHEDULE.parent / "kustomization.yaml").read_text())
    job = yaml.safe_load((SCHEDULE / "cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    pod = job["template"]["spec"]
    assert "schedule/cronjob.yaml" in deployed["resources"]
    assert pod["containers"][0]["image"] == deployed["images"][0]["name"]
    assert job["activeDeadlineSeconds"] > 0
    made = {config["name"]: config.get("files") for config in deployed["configMapGenerator"]}
    assert made[pod["volumes"][1]["configMap"]["name"]] == ["schedule/watch.yaml"]
    assert load_config(SCHEDULE / "watch.yaml") == Config()


def test_the_documented_sources_load(tmp_path):
    [documented] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "pull.md").read_text(), re.DOTALL)
    commented = re.findall(r"^# (sources:|  - {backend.*)", (SCHEDULE / "watch.yaml").read_text(), re.MULTILINE)
    for text in (documented, "\n".join(commented)):
        (tmp_path / "watch.yaml").write_text(text)
        assert load_config(tmp_path / "watch.yaml").sources[0].opened().name == "phoenix http://phoenix:6006 support"


def test_the_alert_rules_and_the_manual_name_real_metrics(example, db, cli):
    Inbox(db).add(steady(0, 1, 3))
    cli("watch", "--once", "--config", example)
    real = {metric.name for metric in WatchCollector(db).collect()}
    rules = yaml.safe_load((SCHEDULE / "prometheus-rules.yaml").read_text())["groups"][0]["rules"]
    assert set() < {name for rule in rules for name in re.findall(r"toolcheck_\w+", rule["expr"])} <= real
    assert set(re.findall(r"`(toolcheck_\w+)`", (ROOT / "docs" / "watch.md").read_text())) == real


def test_metrics_of_a_store_that_cannot_be_read_say_so(db):
    [metric] = WatchCollector(db).collect()
    assert (metric.name, metric.samples[0].value) == ("toolcheck_watch_metrics_fresh", 0)


def test_the_manuals_query_runs(example, db, cli):
    Inbox(db).add(steady(0, 1, 3, SKIPPED))
    cli("watch", "--once", "--config", example)
    [sql] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "watch.md").read_text(), re.DOTALL)
    assert [(contract, runs) for contract, _, runs in rows(db, sql)] == [("quoted", 3)]
