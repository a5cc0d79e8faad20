"""A server that answers a mirror with whatever a test plants, for what a real Nomad never sends."""
import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "00000000-0000-4000-8000-000000000000"


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        asks_for_index = "prefix=" in query or path.endswith("-index")
        body = [] if asks_for_index else self.server.replies.get(path, 404)
        self.send_response(body if isinstance(body, int) else 200)
        self.send_header("X-Nomad-Index", "1" if path == "/v1/namespaces" else self.server.index)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())
        if path == "/v1/event/stream":
            self.server.over.wait()

    def log_message(self, *_):
        pass


def copy_once(stack, stand_in):
    done = stack.run("mirror", stand_in.address, "--once", env={"ALLOCD_MIRROR_TOKEN": TOKEN})
    assert done.returncode == 0, done.stderr
    return done


@contextmanager
def nomad_stand_in():
    """Its `replies` maps a path to a status, a text, or a value to send as JSON. Every table but
    the namespaces has its `index`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.over = threading.Event()
        server.address = f"http://127.0.0.1:{server.server_address[1]}"
        server.index = 20
        server.replies = {"/v1/namespaces": [{"Name": "default"}], "/v1/event/stream": "{}\n",
                          "/v1/acl/token/self": {"AccessorID": str(uuid.uuid4()),
                                                 "Type": "management"}}
        for table in "allocations", "services", "evaluations", "deployments", "jobs", "nodes":
            server.replies[f"/v1/{table}"] = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
