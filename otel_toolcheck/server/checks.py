"""The scheduled checks, as a worker's job."""

import threading
from pathlib import Path

from otel_toolcheck.watch.config import load_config
from otel_toolcheck.watch.loop import watch


def check_on_schedule(stop: threading.Event, db: str, config: str) -> None:
    watch(Path(db), load_config(Path(config)), stop)
