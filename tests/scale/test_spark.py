"""Two real executors give what one store gives."""

import json
import os
import signal
import subprocess

import pytest

from otel_toolcheck.scale.session import spark_session
from otel_toolcheck.store.inbox import Inbox
from tests.drift.traffic import BOOKING, SKIPPED, in_environment, steady
from tests.scale.fleet import CHATS, answer, findings_in

pytestmark = pytest.mark.spark

MASTER = "local-cluster[2,1,1024]"
DRIFT = ("drift", "--baseline", "2d", "--until", "2026-09-04", "--format", "json")


@pytest.fixture(scope="module")
def spark(tmp_path_factory, s3):
    """Commands in this process share it. Its executors inherit the environment that `s3` sets."""
    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        # These JVMs live too briefly for the optimising compiler to pay.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        patch.setenv("SPARK_LOCAL_DIRS", str(folder))
        patch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.sql.shuffle.partitions=4 pyspark-shell")
        with spark_session(MASTER) as session:
            yield session


@pytest.fixture
def on_spark(spark, cli, fleet):
    return lambda *arguments: cli(*arguments, *fleet.spans, "--spark", MASTER)


def test_verdicts_groups_and_findings_equal_those_of_one_store(cli, on_spark, fleet, spark, tmp_path):
    waivers = [{"contract": "weather", "cause": "*"}, {"cause": "*get_quote*"}, {"run": "0123456789ab"}]
    (tmp_path / "w.yaml").write_text(json.dumps({"waivers": [each | {"reason": "known"} for each in waivers]}))
    check = ("check", fleet.contracts, tmp_path / "w.yaml", "--all", "--format", "json", "--findings")
    status, document = answer(on_spark(*check, tmp_path / "spark"))
    assert (status, document) == answer(cli(*check, tmp_path / "one", "--db", fleet.db))
    assert {"name": "chat", "pass": CHATS + 1, "fail": 0, "unknown": 0, "waived": 0} in document["contracts"]
    assert [each["status"] for each in document["waivers"]] == ["used", "used", "unmatched"]
    assert findings_in(tmp_path / "spark") == findings_in(tmp_path / "one")
    assert len(list((tmp_path / "spark").glob("*.parquet"))) == 4
    driver_and_executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()
    assert [each.host() for each in driver_and_executors] == ["127.0.0.1"] * 3


def test_drift_findings_equal_those_of_one_store(cli, on_spark, fleet):
    status, document = answer(on_spark(*DRIFT, fleet.contracts))
    assert (status, document) == answer(cli(*DRIFT, fleet.contracts, "--db", fleet.db))
    assert (status, document["findings"][0]["service"]) == (1, "shop")


def test_drift_keeps_environments_apart_and_takes_a_filter(cli, spark, db, tmp_path):
    spans = steady(0, 4, 40, agent="other")
    for name, path in (("prod", BOOKING), ("staging", SKIPPED)):
        spans += steady(0, 2, 40, **in_environment(name)) + steady(2, 1, 20, path, **in_environment(name))
    Inbox(db).add(spans)
    assert cli("export", "--out", tmp_path / "out").returncode == 0
    drift = ("drift", "--baseline", "2d", "--agent", "desk", "--min-runs", 10, "--format", "json")
    status, document = answer(cli(*drift, "--spans", tmp_path / "out", "--spark", MASTER))
    assert (status, document) == answer(cli(*drift))
    assert [(one["environment"], one["status"]) for one in document["agents"]] == [
        ("prod", "steady"),
        ("staging", "drift"),
    ]


def test_a_window_is_found_from_all_shards_of_a_bucket(cli, spark, fleet, s3):
    drift = ("drift", "--service", "shop", "--compare", "service.version=1.4,1.5")
    done, alone = cli(*drift, "--spans", s3("fleet"), "--spark", MASTER), cli(*drift, "--db", fleet.db)
    assert (done.returncode, done.stdout) == (1, alone.stdout)


def test_text_is_equal_with_one_shuffle_and_a_damaged_file_is_named(cli, on_spark, fleet, tmp_path):
    contracts, cut = tmp_path / "booking.yaml", tmp_path / "cut.jsonl"
    contracts.write_text("contracts: [{name: booking, sequence: [list_rooms, get_quote, book_room]}]")
    cut.write_text((fleet.folder / "collector/traces.jsonl").read_text()[:200])
    check = ("check", contracts, "--service", "shop")
    done = on_spark(*check, "--spans", cut)
    assert (done.returncode, done.stdout) == (2, cli(*check, "--db", fleet.db).stdout)
    assert "expected" in done.stdout
    assert f"{cut}:1" in done.stderr


def test_sql_that_fails_in_a_task_is_reported_as_on_one_machine(cli, spark, fleet, tmp_path):
    (tmp_path / "odd.sql").write_text("SELECT run_id, 'maybe' AS verdict FROM runs")
    (tmp_path / "odd.yaml").write_text("contracts: [{name: odd, sql: [odd.sql]}]")
    (tmp_path / "one.jsonl").write_text((fleet.folder / "collector/traces.jsonl").read_text().partition("\n")[0])
    check = ("check", tmp_path / "odd.yaml", "--spans", tmp_path / "one.jsonl")
    done, alone = cli(*check, "--spark", MASTER), cli(*check)
    assert (done.returncode, done.stdout) == (3, alone.stdout)
    assert "maybe" in alone.stdout


def test_a_killed_executor_changes_nothing(cli, on_spark, fleet, spark, tmp_path, monkeypatch):
    from otel_toolcheck.scale import checking

    killed, application = tmp_path / "killed", spark.sparkContext.applicationId

    def judge_then_die(check, connection, shard):
        """The executor goes with its stores and shuffle files, after this task wrote its findings."""
        from otel_toolcheck.scale.checking import _judge_shard

        def about(pid, column):
            return subprocess.check_output(["ps", "-ww", "-o", f"{column}=", "-p", str(pid)], text=True).strip()

        yield from _judge_shard(check, connection, shard)
        if shard == 2 and not killed.exists():
            executor = int(about(os.getppid(), "ppid"))  # above PySpark's daemon
            command = about(executor, "args")
            assert "CoarseGrainedExecutorBackend" in command
            assert application in command
            killed.write_text(str(executor))
            os.kill(executor, signal.SIGKILL)

    monkeypatch.setattr(checking, "_judge_shard", judge_then_die)
    check = ("check", fleet.contracts, "--format", "json", "--findings")
    done = on_spark(*check, tmp_path / "spark")
    assert killed.exists()
    assert answer(done) == answer(cli(*check, tmp_path / "one", "--db", fleet.db))
    assert findings_in(tmp_path / "spark") == findings_in(tmp_path / "one")
