"""Limits across runs: the calls of a sliding time, counted in this process."""

from collections import deque
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from otel_toolcheck.guard.history import MOST_CALLS
from otel_toolcheck.rules import policies
from otel_toolcheck.rules.entries import Limit
from otel_toolcheck.rules.policies import Call, Share, Tally


class Window:
    """A limit's calls across runs, for each pool (such as a service), in this process."""

    def __init__(self, entry: Limit, seconds: float) -> None:
        self.entry, self._seconds = entry, seconds
        # A tally lives as long as one of its charges.
        self._tallies: WeakValueDictionary[Any, Tally] = WeakValueDictionary()
        self._charges: deque[Charge] = deque()
        self._partial_until = float("-inf")

    def allows(self, call: Call, pool: Any, now: float) -> bool | None:
        self._forget(now)
        kept = self._tallies.get(pool, Tally()).allows(self.entry, call)
        return None if kept and now < self._partial_until and policies.applies(self.entry, call) is not False else kept

    def _forget(self, now: float) -> None:
        while self._charges and (self._charges[0].time <= now - self._seconds or len(self._charges) > MOST_CALLS):
            oldest = self._charges.popleft()
            oldest.change(None)
            if oldest.time > now - self._seconds:
                self._partial_until = oldest.time + self._seconds

    def charge(self, call: Call, pool: Any, now: float) -> "Charge":
        self._forget(now)
        self._charges.append(charge := Charge(self.entry, self._tallies.setdefault(pool, Tally()), now))
        charge.set(policies.share_of(self.entry, call))
        return charge


@dataclass
class Charge:
    """One call's part of a window."""

    entry: Limit
    tally: Tally
    time: float
    share: Share | None = None
    is_over: bool = False

    def set(self, share: Share | None) -> None:
        self.tally.add(self.share, -1)
        self.tally.add(share)
        self.share = share

    def change(self, call: Call | None) -> None:
        """Count it as this finished call, or with None no longer."""
        if not self.is_over:
            self.set(policies.share_of(self.entry, call) if call else None)
            self.is_over = call is None
