"""The program that delivers one message to a webhook, and prints what went wrong if it cannot.

It runs apart from the trial, on the standard library alone. So no name lookup or socket can hold
up training, and the message still leaves when the trial's process is killed a moment later.
"""

from __future__ import annotations

import base64
import os
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPException

_LIFE_S = 30.0
_RETRY_AFTER_S = (1.0, 3.0)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST becomes a GET without its message, whose success would be a lie."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None


def _request(url: str, body: str) -> urllib.request.Request:
    parts, headers = urllib.parse.urlsplit(url), {"Content-Type": "application/json"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        encoded = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        headers["Authorization"] = f"Basic {encoded}"
    return urllib.request.Request(parts._replace(netloc=host).geturl(), body.encode(), headers)


def _try(url: str, body: str) -> tuple[str, bool]:
    """Return the problem, in words that hold no part of the address, and whether it may pass."""
    try:
        urllib.request.build_opener(_NoRedirects).open(_request(url, body)).close()
    except urllib.error.HTTPError as error:
        is_redirect = 300 <= error.code < 400
        problem = f"it answered {error.code}{', a redirect' if is_redirect else ''}"
        return problem, error.code == 429 or error.code >= 500
    except urllib.error.URLError as error:  # Nothing has arrived, so another try doubles nothing.
        return f"it cannot be reached ({type(error.reason).__name__})", True
    except (HTTPException, OSError, ValueError) as error:
        return f"the exchange failed ({type(error).__name__})", False
    return "", False


def main(url: str, body: str) -> None:
    """Post the message, trying again after a fault that may pass."""

    def deliver() -> None:
        for wait_s in (0.0, *_RETRY_AFTER_S):
            time.sleep(wait_s)
            problem, may_pass = _try(url, body)
            if not may_pass:
                break
        problems[0] = problem

    problems = [f"it gave no answer in {_LIFE_S:.0f} seconds"]
    # A socket's timeout covers neither the name lookup nor an answer that trickles in.
    thread = threading.Thread(target=deliver, daemon=True)
    thread.start()
    thread.join(_LIFE_S)
    print(problems[0], end="")


if __name__ == "__main__":
    # It is told the names of two variables. Any user of the machine can read a command line.
    main(*(os.environ[name].strip() for name in sys.argv[1:]))
