"""Queries that are not about one user: what goes with a tag, and whom it fits."""

import msgspec
import numpy as np

from tagtide.arguments import as_text
from tagtide.arrays.top_k import allocate
from tagtide.engine.core import Core
from tagtide.engine.json_text import rounded
from tagtide.models.tags.ltpa.audience import tag_scores
from tagtide.models.tags.ltpa.expansion import top_cooccurring
from tagtide.text import normalise


class CooccurringTag(msgspec.Struct):
    """A tag that is held together with another."""

    tag: str
    together: int
    strength: float  # together · idf, by which expansions are chosen.


class Related(msgspec.Struct):
    """A tag's statistics, and the tags that co-occur with it most."""

    tag: str
    label: str
    holders: int
    idf: float
    companions: list[CooccurringTag]


class Fit(msgspec.Struct):
    """How strongly a user's network speaks for a tag."""

    user: str
    score: float


class Audience(msgspec.Struct):
    """The users whom a tag fits best."""

    tag: str
    users: list[Fit]


def related(core: Core, given: str | int, limit: int) -> Related:
    typed = as_text(given, "tag")
    context, vocabulary, statistics = core.materialize(wait=False), core.tables.vocabulary, core.graph.statistics
    tag = core.graph.pools.find(typed)
    if not statistics.holders[tag]:
        return Related(normalise(typed), normalise(typed), 0, 0.0, [])
    limit = min(limit, vocabulary.tags.count)
    best, texts = allocate(limit), vocabulary.tags.texts
    count = top_cooccurring(context.network, context.population, tag, limit, best) if limit else 0
    return Related(
        texts[statistics.names[tag]],
        vocabulary.spellings.texts[statistics.labels[tag]],
        int(statistics.holders[tag]),
        float(statistics.idf[tag]),
        [
            CooccurringTag(texts[statistics.names[other]], round(strength / statistics.idf[other]), strength)
            for other, strength in zip(best.tags[:count].tolist(), best.scores[:count].tolist(), strict=True)
        ],
    )


def audience(core: Core, typed: str, limit: int) -> Audience:
    """The users with the highest Step 1 score for a tag that they neither pass on nor have dismissed."""
    network, tag = core.materialize(wait=False).network, core.graph.pools.find(typed)
    names, fits = core.tables.users.texts, list[Fit]()
    for users, scores, ceiling in tag_scores(network, tag, core.settings.tags.radius):
        scored = zip(users.tolist(), rounded(scores).tolist(), strict=True)
        fits += [Fit(names[user], score) for user, score in scored if tag not in network.dismissed.at(user)]
        fits = sorted(fits, key=lambda fit: (-fit.score, fit.user))[:limit]
        if len(fits) == limit and (not fits or rounded(np.array([ceiling]))[0] < fits[-1].score):
            break
    return Audience(core.graph.texts(np.array([tag]))[0] if network.holders[tag] else normalise(typed), fits)
