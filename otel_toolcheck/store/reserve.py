"""The reserve: a file beside the store that holds disk space for `prune`, which must write before it can free any."""

import contextlib
import os
import shutil
from pathlib import Path

from otel_toolcheck.store.paths import open_like
from otel_toolcheck.store.quota import default_min_free

_MIB = 2**20
_SMALLEST_STORE_BYTES = 8 * _MIB
_STEP_BYTES = 4 * _MIB
_MAX_BYTES = 128 * _MIB


def reserve_path(store: Path) -> Path:
    return store.with_name(f"{store.name}.reserve")


def spare_bytes(store: Path) -> int:
    """The free space beyond twice what an inbox leaves free. The disk is nearly full when this is negative."""
    disk = shutil.disk_usage(store.parent)
    return disk.free - 2 * default_min_free(disk.total)


def missing_bytes(store: Path) -> int:
    """How much the reserve lacks of half the store's size. A small store has none."""
    size, reserve = store.stat().st_size, reserve_path(store)
    wanted = min(size // _SMALLEST_STORE_BYTES * _STEP_BYTES, _MAX_BYTES)
    return max(0, wanted - (reserve.stat().st_size if reserve.exists() else 0))


def top_up(store: Path) -> None:
    """Grow the reserve with the store, but only out of spare room. Call it while holding the store."""
    with contextlib.suppress(OSError):
        if 0 < (missing := missing_bytes(store)) <= spare_bytes(store):
            with open_like(reserve_path(store), "ab", store) as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), file.tell(), missing)
                else:
                    file.write(bytes(missing))


def release(store: Path) -> None:
    reserve_path(store).unlink(missing_ok=True)
