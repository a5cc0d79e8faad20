"""A server that answers a mirror with whatever a test plants, for what a real Nomad never sends."""
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.split("?")[0]
        body = self.server.replies.get(path, 404)
        self.send_response(body if isinstance(body, int) else 200)
        self.send_header("X-Nomad-Index", "20")
        if path == "/v1/allocations" and "per_page=1000" in self.path:
            self.send_header("X-Nomad-NextToken", "again")  # as releases before 1.10.2 can
        self.end_headers()
        with suppress(OSError):
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())
        if path == "/v1/event/stream" or "wait=15s" in self.path:
            self.server.over.wait()

    def log_message(self, *_):
        pass


@contextmanager
def nomad_stand_in():
    """Its `replies` maps a path to a status, a text, or a value to send as JSON."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.over = threading.Event()
        server.address = f"http://127.0.0.1:{server.server_address[1]}"
        server.replies = {"/v1/namespaces": [{"Name": "default"}], "/v1/allocations": [],
                          "/v1/services": []}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
