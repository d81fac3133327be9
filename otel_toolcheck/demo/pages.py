"""`toolcheck demo --serve`."""

import sys
import threading
import webbrowser
from pathlib import Path

from otel_toolcheck import demo
from otel_toolcheck.pages import require_extra
from otel_toolcheck.server.settings import Addresses, Settings, read_token


def show(db: Path, contracts: Path) -> None:
    require_extra("toolcheck demo --serve")
    from otel_toolcheck.server.run import serve

    def announce(addresses: Addresses) -> None:
        print(f"\nThe pages are at {addresses.http}/ until you press Ctrl-C.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[addresses.http], daemon=True).start()

    of_the_week = Path(demo.__file__).with_name("week.yaml")
    # Not the usual ports, to which a real service on this machine may be sending.
    serve(
        Settings(db=db, http_port=0, grpc_port=None, token=read_token(None), contracts=(contracts, of_the_week)),
        announce,
    )
