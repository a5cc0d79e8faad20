"""Clients that ask for a reply and then do not read it."""
import http.client


class SlowReader:
    """Has the head of its reply, and reads on only when told to."""

    def __init__(self, stack, path, headers=None):
        self.link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=120)
        self.link.request("GET", path, headers={"X-Nomad-Token": stack.token, **(headers or {})})
        self.reply = self.link.getresponse()

    def rest(self):
        """None if the reply was cut short."""
        try:
            return self.reply.read()
        except http.client.IncompleteRead:
            return None

    def close(self):
        self.link.close()
