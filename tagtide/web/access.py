"""Who may use the HTTP server."""

import hmac
import re
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from tagtide.errors import UsageError
from tagtide.settings.service import HttpSettings
from tagtide.web.replies import refusal

_OPEN_PATHS = re.compile(r"/|/healthz|/readyz|/dashboard/[\w.]+")  # They hold no data.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def guard(settings: HttpSettings) -> Middleware:
    if not is_loopback(settings.host) and not settings.token:
        raise UsageError(f"http.host = {settings.host!r} can be reached from other machines, so it needs http.token")
    expected = f"Bearer {settings.token.reveal()}".encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if _OPEN_PATHS.fullmatch(request.path):
            return await handler(request)
        # A page from elsewhere reaches loopback directly, or under a name of its own that it points there.
        if request.headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
            raise refusal(web.HTTPForbidden, "requests from other origins are refused")
        if not settings.token and not is_loopback(request.host.rpartition(":")[0].strip("[]") or request.host):
            raise refusal(web.HTTPForbidden, "without http.token, only loopback names are answered")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if settings.token and not hmac.compare_digest(given, expected):
            raise refusal(web.HTTPUnauthorized, "send the header `Authorization: Bearer` with http.token")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
