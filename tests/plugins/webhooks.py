"""A webhook on the loopback interface, which answers as a test tells it to."""

import contextlib
import http.server
import json
import threading

KEY = "T01AB2CD3/B04EF5GH6/x7Yz8Qw9Er0Ty1Ui2Op3As4D"


class Webhook(http.server.ThreadingHTTPServer):
    """`answers` are used in turn, and then 200. None is no answer until the test ends."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/{KEY}"
        self.answers, self.requests = [], []
        self.released = threading.Event()

    @property
    def messages(self):
        return [json.loads(body) for _, _, body in self.requests]

    @property
    def headings(self):
        return [message["blocks"][0]["text"]["text"] for message in self.messages]


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answers.pop(0) if self.server.answers else 200
        self.server.requests.append((self.path, self.headers, body))
        if answer is None:
            self.server.released.wait()
            return
        self.send_response(answer)
        self.send_header("Location", "/moved")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(monkeypatch):
    """Yield a webhook that this process and its children post their alerts to."""
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SKELLY_ALERT_URL", server.url)
        monkeypatch.setenv("no_proxy", "*")
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
