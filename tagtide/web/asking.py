"""Asking a running worker."""

from typing import TypeVar

import aiohttp
import msgspec

from tagtide.errors import TagtideError
from tagtide.settings import Settings
from tagtide.streams.status import worker_urls

Answer = TypeVar("Answer")


async def ask_a_worker(
    settings: Settings, url: str | None, what: str, query: dict[str, str], kind: type[Answer]
) -> Answer:
    """Any worker will do, since each holds the whole graph. Without `url`, their reports say where they are."""
    headers = {"Authorization": f"Bearer {settings.http.token.reveal()}"} if settings.http.token else {}
    problem = "no worker is running; start one, or answer from a log with --log"
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(120, connect=5)) as session:
        for base in [url] if url else await worker_urls(settings.kafka):
            try:
                async with session.get(f"{base.rstrip('/')}/v1/{what}", params=query, allow_redirects=False) as reply:
                    if reply.status == 200:
                        return msgspec.json.decode(await reply.read(), type=kind)
                    problem = f"{base} answered {reply.status}: {(await reply.text())[:200]}"
            except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
                problem = f"no answer from a worker at {base}: {error}"
    raise TagtideError(problem)
