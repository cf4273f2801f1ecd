"""The routes under /v1."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial

import msgspec
from aiohttp import web

from tagtide.events import decode_all
from tagtide.streams.connection import TROUBLE, describe
from tagtide.streams.logs import decode_block
from tagtide.web.questions import QUESTIONS, AboutUser, Question
from tagtide.web.replies import refusal, reply
from tagtide.web.service import Service

MAX_BODY_BYTES = 4 * 2**20
JSON_LINES = "application/x-ndjson"
_MOST_LISTENERS = 64
_MOST_REASONS = 100
_KEEP_ALIVE = 15.0


class Rejected(msgspec.Struct):
    index: int
    reason: str


class Receipt(msgspec.Struct):
    accepted: int
    rejected: int
    reasons: list[Rejected]  # For the first hundred.


class Stats(msgspec.Struct):
    users: int
    events: int
    lists: int
    lag: int
    backlog: int
    batches: int  # That have gone from event to list,
    seconds: float  # and the sum of their times.
    accounts: bool  # Whether they are enabled.


class Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._listeners = 0

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.get(path, partial(self._answer, question)) for path, question in QUESTIONS.items()),
            web.post("/v1/events", self._post),
            web.get("/v1/updates", self._updates, allow_head=False),
            web.get("/v1/stats", self._stats),
        ]

    async def _answer(self, question: Question, request: web.Request) -> web.Response:
        try:
            parameters = msgspec.convert(dict(request.query), question.parameters, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise refusal(web.HTTPBadRequest, f"the query: {error}") from None
        if not self._service.can_answer:
            raise refusal(web.HTTPServiceUnavailable, "still catching up")
        return reply(await self._service.ask(lambda engine: question.ask(engine, parameters)))

    async def _post(self, request: web.Request) -> web.Response:
        # A form on another site can send neither of these types.
        if request.content_type not in ("application/json", JSON_LINES):
            raise refusal(web.HTTPUnsupportedMediaType, f"send application/json or {JSON_LINES}")
        body = await request.read()
        if request.content_type == JSON_LINES:
            events, reasons = decode_block(body.splitlines())
        elif body.lstrip().startswith(b"["):
            try:
                events, reasons = decode_all(list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw]))))
            except (msgspec.DecodeError, RecursionError) as error:
                raise refusal(web.HTTPBadRequest, str(error)) from None
        else:
            events, reasons = decode_all([body])
        try:
            await self._service.post(events)
        except TROUBLE as error:
            raise refusal(web.HTTPServiceUnavailable, f"Kafka: {describe(error)}") from None
        self._service.metrics.rejects.inc(len(reasons))
        shown = [Rejected(index, reason) for index, reason in list(reasons.items())[:_MOST_REASONS]]
        return reply(Receipt(len(events), len(reasons), shown), status=422 if reasons else 202)

    async def _updates(self, request: web.Request) -> web.StreamResponse:
        if self._listeners >= _MOST_LISTENERS:
            raise refusal(web.HTTPTooManyRequests, f"there are {_MOST_LISTENERS} streams already; consume the topic")
        user = request.query.get("user")
        # Every record begins `{"user":"…"`, so the others need not be decoded.
        opening = b"" if user is None else msgspec.json.encode(AboutUser(user.encode(errors="replace").decode()))[:-1]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self._listeners += 1
        heartbeat = asyncio.create_task(_keep_alive(response))
        try:
            async with aclosing(self._service.updates()) as batches:
                async for records in batches:
                    await response.prepare(request)
                    await response.write(b"".join(b"data: %b\n\n" % r for r in records if r.startswith(opening)))
        except TROUBLE as error:
            if not response.prepared:
                raise refusal(web.HTTPServiceUnavailable, f"Kafka: {describe(error)}") from None
        finally:
            self._listeners -= 1
            heartbeat.cancel()
        return response

    async def _stats(self, request: web.Request) -> web.Response:
        samples = {s.name: s.value for metric in self._service.metrics.registry.collect() for s in metric.samples}
        names = ["users", "events_total", "published_lists_total", "lag_events", "backlog_users"]
        users, events, lists, lag, backlog = (int(samples[f"tagtide_{name}"]) for name in names)
        batches, seconds = (samples[f"tagtide_event_to_list_seconds_{part}"] for part in ("count", "sum"))
        accounts = self._service.settings.accounts.enabled
        return reply(Stats(users, events, lists, lag, backlog, int(batches), seconds, accounts))


async def _keep_alive(response: web.StreamResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(_KEEP_ALIVE)
            if response.prepared:
                await response.write(b":\n\n")
