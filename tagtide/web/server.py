"""The HTTP server."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from yarl import URL

from tagtide.engine import Engine
from tagtide.errors import TagtideError
from tagtide.settings.service import HttpSettings
from tagtide.streams.worker.metrics import Metrics
from tagtide.web.access import add_headers, guard
from tagtide.web.replies import refusal, reply

Result = TypeVar("Result")


class Service(Protocol):
    metrics: Metrics

    @property
    def ready(self) -> bool: ...

    @property
    def can_answer(self) -> bool: ...

    async def ask(self, question: Callable[[Engine], Result]) -> Result: ...


@asynccontextmanager
async def serving(service: Service, settings: HttpSettings) -> AsyncIterator[str]:
    """Yields the URL."""
    app = web.Application(middlewares=[guard(settings)])
    app.on_response_prepare.append(add_headers)
    app.add_routes(_routes(service))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port or 0).start()
        except OSError as error:
            raise TagtideError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
        host = socket.gethostname() if settings.host in ("", "0.0.0.0", "::") else settings.host
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()


def _routes(service: Service) -> web.RouteTableDef:
    routes = web.RouteTableDef()

    async def ask(question: Callable[[Engine], object]) -> web.Response:
        if not service.can_answer:
            raise refusal(web.HTTPServiceUnavailable, "still catching up")
        return reply(await service.ask(question))

    @routes.get("/healthz")
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    @routes.get("/readyz")
    async def readiness(request: web.Request) -> web.Response:
        return web.Response(text="ready\n") if service.ready else web.Response(status=503, text="not ready\n")

    @routes.get("/metrics")
    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(service.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    @routes.get("/v1/explanation")
    async def explanation(request: web.Request) -> web.Response:
        return await ask(lambda engine: engine.explain(request.query["user"]))

    @routes.get("/v1/related")
    async def related(request: web.Request) -> web.Response:
        return await ask(lambda engine: engine.related(request.query["tag"], int(request.query["limit"])))

    return routes
