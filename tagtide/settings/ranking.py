"""Settings of what is ranked, and how."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from tagtide.settings.section import Section

Weight = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
RankerName = Literal["ltpa", "learned", "freq", "tfidf", "cf", "tweet", "popular"]
AccountRankerName = Literal["hybrid", "network", "learned", "popular"]


class TagSettings(Section, frozen=True):
    ranker: RankerName = "ltpa"
    model: Path | None = None  # Of the learned ranker.
    k: Annotated[int, Meta(ge=1, le=200)] = 10
    radius: Annotated[int, Meta(ge=1, le=3)] = 2
    expansions: Annotated[int, Meta(ge=0, le=50)] = 1
    damping: Annotated[float, Meta(gt=0, le=1)] = 0.5
    min_users: Annotated[int, Meta(ge=1)] | Literal["auto"] = "auto"
    deny: Path | None = None
    allow: Path | None = None
    skip_sensitive: bool = True
    fallback: bool = True


class AccountSettings(Section, frozen=True):
    enabled: bool = False
    ranker: AccountRankerName = "hybrid"
    k: Annotated[int, Meta(ge=1, le=200)] = 3
    model: Path | None = None  # Of the learned ranker.
    classes: Path | None = None  # Of keywords. Without it, each keyword is its own.
    fallback: bool = True
    max_idle_days: Annotated[int, Meta(ge=0)] = 90  # 0 turns the rule off.
    min_tweet: Annotated[int, Meta(ge=0)] = 100
    min_interaction: Annotated[int, Meta(ge=0)] = 20
    min_feedback: Annotated[int, Meta(ge=1, le=10**9)] = 20  # Answers that earn a user an α of their own.
    alpha_active: Share = 0.33
    alpha_inactive: Share = 0.18
    support: Annotated[float, Meta(gt=0)] = 0.2
    confidence: Share = 0.7


class FacetSettings(Section, frozen=True):
    file: Path | None = None  # Profile inference is off without it.


class WeightSettings(Section, frozen=True):
    follow: Weight = 1.0
    retweet: Weight = 1.0
    mention: Weight = 0.0
    comment: Weight = 0.0
    half_life_days: Weight = 30.0
