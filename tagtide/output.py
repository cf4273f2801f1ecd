"""The records that tagtide publishes."""

from typing import Literal

import msgspec


class Suggestion(msgspec.Struct, omit_defaults=True, gc=False):
    tag: str
    label: str
    score: float
    source: Literal["network", "cooccurrence", "popular"]
    parent: str | None = None


class TagList(msgspec.Struct, omit_defaults=True, gc=False):
    """A user's suggestions, best first. An empty list withdraws the one before it."""

    user: str
    tags: list[Suggestion]
