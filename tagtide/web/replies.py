"""Answers and refusals, as JSON."""

from typing import Any

import msgspec
from aiohttp import web


def reply(value: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def refusal(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=msgspec.json.encode({"error": message}).decode(), content_type="application/json")
