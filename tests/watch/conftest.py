import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def hook(monkeypatch):
    """A webhook on loopback. It answers with `statuses` in turn, then with `status`, and keeps what it took."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else server.status
            server.tries.append((self.path, dict(self.headers)))
            if status == 200:
                server.taken.append(body)
            self.send_response(status)
            for name, value in server.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"ok" if status == 200 else server.error_text)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.statuses, server.reply_headers, server.tries, server.taken = 200, [], {}, [], []
    server.error_text = b""
    server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
