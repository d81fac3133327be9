"""`phoenix serve` without its gRPC receiver, which listens on every interface whatever PHOENIX_HOST says."""

import functools

from phoenix.server import app
from phoenix.server.main import main


def _disabled(server, *args, **options):
    return server(*args, **options | {"disabled": True})


if __name__ == "__main__":
    app.GrpcServer = functools.partial(_disabled, app.GrpcServer)
    main()
