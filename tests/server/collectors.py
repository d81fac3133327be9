"""A real Collector on the shipped configs, with only its addresses changed."""

import functools
import http.client
import json
import os
import socket
import subprocess
from pathlib import Path

from tests.server.support import PATIENCE, PROTOBUF, TOKEN, free_port, until

FOLDER = Path(__file__).parents[2] / "collector"


@functools.cache
def binary():
    return subprocess.run([FOLDER / "build.sh"], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def config_flags(*names):
    return [f"--config={FOLDER / name}" for name in names]


class Collector:
    """Its own telemetry is off. With no `backend` URL, what is meant for one stays in the queue."""

    def __init__(self, folder, configs, toolcheck=None, backend=None, overrides=None):
        folder.mkdir(exist_ok=True)
        self.port, self.grpc_port, self._log = free_port(), free_port(), folder / "log"
        self.url = f"http://127.0.0.1:{self.port}"
        # Bound and never listening, so that connections are refused and nobody else can have the port.
        self._nobody = socket.socket()
        self._nobody.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{self._nobody.getsockname()[1]}"
        protocols = {"http": self.port, "grpc": self.grpc_port}
        local = {
            "receivers": {"otlp": {"protocols": {k: {"endpoint": f"127.0.0.1:{v}"} for k, v in protocols.items()}}},
            "service": {"telemetry": {"metrics": {"level": "none"}}},
        } | (overrides or {})
        environment = {
            "PATH": os.environ["PATH"],
            "COLLECTOR_QUEUE": str(folder / "queue"),
            "COLLECTOR_FILES": str(folder),
            "TOOLCHECK_ENDPOINT": toolcheck or nowhere,
            "TOOLCHECK_TOKEN": TOKEN,
            "BACKEND_ENDPOINT": backend or nowhere,
        }
        with self._log.open("w") as log:
            command = [binary(), *config_flags(*configs), f"--config=yaml:{json.dumps(local)}"]
            self.process = subprocess.Popen(command, env=environment, stderr=log)

    def __enter__(self):
        until(lambda: "Everything is ready" in self.log() or self.process.poll() is not None, self.log)
        assert self.process.poll() is None, self.log()
        return self

    def __exit__(self, *_):
        """kill -9."""
        self.process.kill()
        self.process.wait()
        self._nobody.close()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()

    def log(self):
        return self._log.read_text()

    def post(self, body, content_type=PROTOBUF, path="/v1/traces"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request("POST", path, body, {"Content-Type": content_type})
        response = connection.getresponse()
        assert response.status == 200, response.read()
        connection.close()
