"""ClickHouse's engine, through chdb, behind as much of its HTTP interface as a pull uses.  usage: PORT"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from chdb.session import Session

session = Session()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        try:
            result = session.query(sql, "JSONEachRow")
            status, body = 200, b"" if result is None else result.bytes()
        except Exception as error:
            status, body = 400, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
