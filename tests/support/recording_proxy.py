"""A proxy before a real Nomad, which records requests and can refuse them."""
import contextlib
import re
import select
import socket
import socketserver
import threading


class ProxiedRequest(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            near = self.request
            if proxy.tls:
                near = held.enter_context(proxy.tls.wrap_socket(near, server_side=True))
            received = b""
            while b"\r\n\r\n" not in received:
                if not (more := near.recv(65536)):
                    return
                received += more
            head, body = received.split(b"\r\n\r\n", 1)
            path = head.split()[1].decode()
            proxy.heads.append(head.decode())
            if not path.startswith(proxy.prefix):
                return
            head, path = head.replace(proxy.prefix.encode(), b"", 1), path[len(proxy.prefix):]
            token = re.search(rb"(?im)^X-Nomad-Token: *(\S+)", head)
            proxy.seen.append((path, token and token[1].decode()))
            if status := proxy.refuse(path):
                near.sendall(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\nRetry-After: 1\r\n"
                             b"Connection: close\r\n\r\n" % status)
                return
            if not re.search(rb"(?im)^Upgrade:", head):
                head += b"\r\nConnection: close"
            far = held.enter_context(socket.create_connection(("127.0.0.1", proxy.target)))
            far.sendall(head + b"\r\n\r\n" + body)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (far if source is near else near).sendall(data)


class RecordingProxy(socketserver.ThreadingTCPServer):
    """Passes requests on to Nomad, and notes the path and token of each in `seen`. `refuse` may
    give a status for a path, which is then the answer. Like an ingress, it may serve Nomad below a
    `prefix`."""
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, nomad, tls=None, prefix=""):
        super().__init__(("127.0.0.1", 0), ProxiedRequest)
        self.target, self.tls, self.seen = nomad.port, tls, []
        self.prefix, self.heads = prefix, []
        self.refuse = lambda path: None
        self.address = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}{prefix}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
