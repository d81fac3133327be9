"""What a watch that was given no config may do in a store that another watched with one."""

import shlex
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from otel_toolcheck.rules.documents import Strict
from otel_toolcheck.rules.language import HEALTH, ContractSet
from otel_toolcheck.store.access import reading
from otel_toolcheck.store.rows import scalar
from otel_toolcheck.text import shorten
from otel_toolcheck.watch import checkpoints, progress
from otel_toolcheck.watch.config import Config, Target

_NOT_KEPT = {"contracts", "sources", "notify", "base_url", "every", "where"}
_NAMES_WIDTH = 300


@dataclass(frozen=True)
class Duties:
    """What a round does. One with a config does all of it."""

    config: Config
    is_given: bool = True  # if not, other contracts than health, and the sources, are left alone
    health: ContractSet | None = None  # for a round with no config: the health checks, unless they are left alone too
    watches_traffic: bool = True  # drift and silence
    expires: bool = True
    warning: str | None = None


def remember(connection: Connection, config: Config, contracts: ContractSet) -> None:
    """Store the config's settings, but no address, for a later round that has no config."""
    given = {key: _plain(getattr(config, key)) for key in sorted(config.model_fields_set - _NOT_KEPT)}
    state = progress.read(connection)
    state.last_config = progress.LastConfig(
        file=str(config.file) if config.file else None,
        settings=given | {"where": [f"{key}={value}" for key, value in config.where]},
        targets=[target.label for target in config.notify],
        has_sources=bool(config.sources),
        health=None if checkpoints.waivers_of(contracts, HEALTH) else dict(contracts.health),
    )
    progress.write(connection, state)


def _plain(value: object) -> object:
    """A setting as a config file would give it."""
    if isinstance(value, Strict):
        return {key: _plain(getattr(value, key)) for key in value.model_fields_set}
    if value is None:
        return "none"  # drift.season
    return f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else value


def duties(db: Path) -> Duties:
    """The defaults, or as much of the last config's work as needs neither its contracts nor its addresses."""
    defaults = Duties(Config(), is_given=False, health=ContractSet())
    if not db.is_file():
        return defaults
    with reading(db, land_first=False) as connection:
        state = progress.read(connection)
        # A store of schema 2 does not say how it was watched, but contracts and notifications show a config.
        stored = "SELECT contract FROM verdicts UNION SELECT contract FROM alerts WHERE contract IS NOT NULL"
        names = state.checkpoints or [name for (name,) in connection.execute(stored).fetchall()]
        has_notified = bool(scalar(connection, "SELECT true FROM outbox LIMIT 1"))
    others = shorten(", ".join(sorted(set(names) - {HEALTH})), _NAMES_WIDTH)
    left = [f"the contracts {others}" if "," in others else f"the contract {others}"] if others else []
    if last := state.last_config:
        # Targets without addresses: what fires is queued for them, and the next round with the config sends it.
        targets = [Target.model_construct(name=name) for name in last.targets]
        config = Config.model_validate(last.settings).model_copy(update={"notify": targets})
        health = None if last.health is None else ContractSet.model_validate({"health": last.health})
        left += [] if health else ["the health checks"]
        left += ["drift and silence"] if last.has_sources else []
        warning = _warning(db, last.file, left, "goes by that config's settings and sends no notification")
        return Duties(config, is_given=False, health=health, watches_traffic=not last.has_sources, warning=warning)
    if others or has_notified:
        warning = _warning(db, None, [*left, "the health checks", "drift and silence"], "only lands spans")
        return Duties(Config(), is_given=False, watches_traffic=False, expires=False, warning=warning)
    return defaults


def _warning(db: Path, file: str | None, left: list[str], does: str) -> str:
    alone = f" It leaves alone the verdicts and alerts of {'; '.join(left)}." if left else ""
    command = shlex.join(["toolcheck", "watch", "--config", file, "--db", str(db)]) if file else None
    advice = f" To check all: {command}" if command else ""
    return f"This store was watched with a config. Without --config, the watch {does}.{alone}{advice}"
