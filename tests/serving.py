"""`tagtide serve` as a real process."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

from deployment import http
from processes import ENVIRONMENT, command

JSON = {"Content-Type": "application/json"}


@contextmanager
def served(*arguments, settings=None):
    """Yields the URL."""
    options = {"env": ENVIRONMENT, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command(*arguments, "--port", 0, settings=settings), **options) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("serving on"), line + process.stderr.read()
            yield line.split()[2].rstrip(";")
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def get(url, what, **query):
    status, text = http(f"{url}/v1/{what}?{urlencode(query)}")
    assert status == 200, text
    return json.loads(text)


def post(url, events, headers=JSON):
    status, text = http(
        f"{url}/v1/events", headers, events if isinstance(events, bytes) else json.dumps(events).encode()
    )
    return status, json.loads(text)
