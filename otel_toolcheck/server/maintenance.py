"""Store maintenance: landing the inbox and pruning. It runs in a worker process, for a core and a GIL of its own."""

import contextlib
import math
import threading
import time
from datetime import timedelta

from otel_toolcheck import times
from otel_toolcheck.errors import StoreBusyError, ToolcheckError
from otel_toolcheck.server.throttled_log import ThrottledLog
from otel_toolcheck.server.worker import report
from otel_toolcheck.store import reserve
from otel_toolcheck.store.access import landings
from otel_toolcheck.store.inbox import Inbox
from otel_toolcheck.store.paths import store_path
from otel_toolcheck.text import count

# A landing has a fixed cost, so it pays to let a little gather.
_LAND_EVERY_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 8.0
_WAIT_SECONDS = 2.0
_DEFER_UP_TO_SECONDS = 15.0
_DEFER_UP_TO_BYTES = 12 << 20
# Readers come and go all day. Only a store that stays held is worth a warning.
_HELD_TOO_LONG_SECONDS = 30.0
_PRUNE_EVERY_SECONDS = 3600.0
_PRUNE_RETRY_SECONDS = 30.0


def maintain(stop: threading.Event, db: str, retain_seconds: float | None) -> None:
    maintenance = _Maintenance(db, retain_seconds)
    pause, prune_at, pruned_at = _LAND_EVERY_SECONDS, 0.0, -math.inf
    while not stop.is_set():
        started = time.monotonic()
        pause = _LAND_EVERY_SECONDS if maintenance.land() else min(2 * pause, _LONGEST_PAUSE_SECONDS)
        is_due = started >= prune_at or (started >= pruned_at + _PRUNE_RETRY_SECONDS and maintenance.needs_room())
        if is_due and not stop.is_set():
            prune_at, pruned_at = started + maintenance.prune(), time.monotonic()
        stop.wait(started + pause - time.monotonic())
    maintenance.land(quiet_seconds=0)


class _Maintenance:
    def __init__(self, db: str, retain_seconds: float | None) -> None:
        self._db = db
        self._retain_seconds = retain_seconds
        self._warnings = ThrottledLog()
        self._held_since = math.inf

    def land(self, quiet_seconds: float = _HELD_TOO_LONG_SECONDS) -> bool:
        """Land what waits now. False if that failed in a way that trying again at once is unlikely to mend."""
        try:
            # A batch at a time, so that the counts of those that landed outlive a failure of the next.
            for landed in landings(self._db, wait=_WAIT_SECONDS, if_idle=bool(quiet_seconds) and self._can_defer()):
                report(landed=landed.spans, duplicates=landed.duplicates)
                self._held_since = math.inf
        except StoreBusyError as busy:
            self._held_since = min(self._held_since, time.monotonic())
            if time.monotonic() - self._held_since >= quiet_seconds:
                self._warnings.warn("held", f"spans wait in the inbox: {busy}")
        except (ToolcheckError, OSError) as error:
            report(failed_landings=1)
            self._failed("land", error)
            return False
        else:
            self._held_since = math.inf
        return True

    def _can_defer(self) -> bool:
        """Whether the backlog is small and recent enough to let a page or a command use the store first."""
        files = Inbox(self._db).files()
        overdue = files and time.time() - files[0].added > _DEFER_UP_TO_SECONDS
        return not overdue and sum(file.size for file in files) < _DEFER_UP_TO_BYTES

    def needs_room(self) -> bool:
        with contextlib.suppress(OSError):
            return reserve.spare_bytes(store_path(self._db)) < 0
        return False

    def prune(self) -> float:
        """Remove what is too old, and say in how many seconds to do so again."""
        if self._retain_seconds is None:
            return math.inf
        from otel_toolcheck.store.prune import prune

        every = min(self._retain_seconds / 10, _PRUNE_EVERY_SECONDS)
        try:
            before = times.now() - timedelta(seconds=self._retain_seconds)
            pruned = prune(self._db, before, wait=_WAIT_SECONDS)
        except (ToolcheckError, OSError) as error:
            self._failed("prune", error)
            return min(every, _PRUNE_RETRY_SECONDS)
        report(pruned=pruned.runs)
        if pruned.set_aside_traces or pruned.damaged_files:
            traces = count(pruned.set_aside_traces, "set-aside trace")
            self._warnings.warn(
                "removed", f"--retain removed {traces} and {count(pruned.damaged_files, 'damaged file')}"
            )
        return every

    def _failed(self, work: str, error: Exception) -> None:
        report(failures=1)
        self._warnings.warn(work, f"could not {work}, and will try again: {error}")
