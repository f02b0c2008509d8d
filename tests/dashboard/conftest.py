import http.client
import json
import subprocess
import sys
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest


class Client:
    """Talks to one `skelly ui`, with no page."""

    def __init__(self, address):
        self.address = urlsplit(address)
        assert self.address.hostname == "127.0.0.1"
        self.edit_token = parse_qs(self.address.query).get("edit", [""])[0]

    def __call__(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.address.port, timeout=60)
        named = {name.replace("_", "-"): text for name, text in headers.items() if text is not None}
        connection.request(method, path, body, named)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def ask(self, name, under="", **query):
        response = self(f"{under}/api/{name}?{urlencode({'q': json.dumps(query)})}")
        assert response.status == 200, response.body
        return json.loads(response.body)

    def version(self):
        return self.ask("version")["version"]

    def edit(self, name, fields, under="", **headers):
        own = {"Origin": f"http://{self.address.netloc}", "X_Skelly_Edit": self.edit_token}
        return self(f"{under}/edit/{name}", "POST", json.dumps(fields), **own | headers)


@pytest.fixture
def serve():
    """Start `skelly ui`, or a script that stands in for the `skelly` command."""
    servers = []

    def start(*flags, folder="proj", program=("-m", "skelly"), within=()):
        command = [*within, sys.executable, *program, "ui", folder, "--port", "0", *flags]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return Client(servers[-1].stdout.readline().strip())

    yield start
    for server in servers:
        server.terminate()
        server.communicate(timeout=60)
