"""Finding users: by a part of their id, and by the tag that fits them."""

import msgspec
import numpy as np

from tagtide.engine.core import Engine
from tagtide.engine.rendering import rounded
from tagtide.models.reach import tag_scores
from tagtide.text import normalise


class Fit(msgspec.Struct):
    user: str
    score: float


class Audience(msgspec.Struct):
    tag: str
    users: list[Fit]


class Found(msgspec.Struct):
    users: list[str]


def audience(engine: Engine, typed: str, limit: int) -> Audience:
    """The users with the highest Step 1 score for a tag that they neither hold nor have dismissed."""
    network, tag = engine.settle().network, engine.tables.vocabulary.find(typed)
    users, scores = tag_scores(network, tag, engine.settings.tags.radius)
    scores, fits = rounded(scores), list[Fit]()
    for index in np.argsort(-scores, kind="stable"):
        if len(fits) >= limit and (not fits or scores[index] < fits[-1].score):
            break
        if tag not in network.dismissed.at(users[index]):
            fits.append(Fit(engine.tables.users.texts[users[index]], float(scores[index])))
    return Audience(normalise(typed), sorted(fits, key=lambda fit: (-fit.score, fit.user))[:limit])


def search(engine: Engine, part: str, limit: int) -> Found:
    """Users who have a list and whose id contains `part`, the exact one first."""
    engine.settle()
    users, listed = engine.tables.users, engine.graph.listed
    found = dict.fromkeys(user for user in [users.find(part)] if listed[user])
    for user in users.containing(part):
        if len(found) >= limit:
            break
        if listed[user]:
            found[user] = None
    return Found(users.texts[list(found)[:limit]].tolist())
