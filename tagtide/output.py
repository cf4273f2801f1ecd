"""The records that tagtide publishes."""

from typing import Literal

import msgspec


class Suggestion(msgspec.Struct, omit_defaults=True, gc=False):
    tag: str
    label: str
    score: float
    source: Literal["network", "cooccurrence", "popular", "posts"]
    parent: str | None = None


class Facet(msgspec.Struct, gc=False):
    """What a user most likely is, in one respect."""

    facet: str
    value: str
    confidence: float  # This value's share of the scores of all the facet's values.
    evidence: list[str]  # The tags that speak for it most.


class TagList(msgspec.Struct, omit_defaults=True, gc=False):
    """A user's suggestions, best first. A record with no tags and no facets withdraws the one before it."""

    user: str
    tags: list[Suggestion]
    facets: list[Facet] = []
