"""From the tags that rise to a list of trends: the user's languages, the tag policy and Step 3."""

import numpy as np

from tagtide.arrays.kernels import Array
from tagtide.arrays.ragged import take
from tagtide.arrays.top_k import Scored
from tagtide.engine.core import Core
from tagtide.engine.json_text import rounded
from tagtide.models.tags.listing import fitting
from tagtide.models.tags.trends import Rising
from tagtide.output import Trend, TrendList
from tagtide.questions import Trending

_MOST_JUDGED = 500


def trending(core: Core, question: Trending) -> TrendList:
    context = core.materialize(wait=core.waits_for_synonyms)
    (user,) = core.tables.users.find_all([question.user or ""])
    rising = core.trends.overall() if question.user is None else core.trends.near(context.network, user)
    with core.graph.languages.asking_for(question.language):
        rising = _best(core, user, rising)
    # Nothing else needs the synonyms of a hashtag that is among nobody's ten most used.
    if core.find_synonyms(core.graph.pools.members.take(rising.tags).data):
        context = core.materialize(wait=core.waits_for_synonyms)
    vocabulary, network = core.tables.vocabulary, context.network
    taken = np.concatenate([network.own.at(user), network.dismissed.at(user)])
    closed, synsets, trends = set(taken.tolist()), set(take(context.synsets, taken).data.tolist()), list[Trend]()
    for pool, people, usual, score in zip(*(c.tolist() for c in (*rising, rounded(rising.scores))), strict=True):
        if len(trends) == question.limit:
            break
        if pool in closed or not (label := _label(core, pool)):
            continue
        tag = vocabulary.tag_of[label]
        if synsets.isdisjoint(own := {*context.synsets.at(pool).tolist(), *core.synonyms.synsets.at(tag).tolist()}):
            synsets |= own
            trends.append(
                Trend(vocabulary.tags.texts[tag], vocabulary.spellings.texts[label], score, people, round(usual, 2))
            )
    return TrendList(trends)


def _best(core: Core, user: int, rising: Rising) -> Rising:
    """In order, those that fit the user's languages and that enough people hold, or have used lately."""
    statistics = core.graph.statistics
    rare = statistics.holders[rising.tags] < statistics.min_users
    used = core.trends.people[rising.tags] >= statistics.min_users
    rising = rising.where(np.where(rare, used, statistics.idf[rising.tags] > 0))
    places = Scored(rising.tags.copy(), np.arange(len(rising.tags), dtype=np.float64))
    rising = rising.where(places.scores[: fitting(core.context, user, places, len(places.tags))].astype(int))
    scores: Array = rising.scores
    order = np.flatnonzero(scores >= np.sort(scores)[-_MOST_JUDGED:].min(initial=np.inf))
    # Ties go by the pools' keys, since a pool that nobody holds has no text.
    keys = np.array(list(map(str, core.graph.pools.keys[rising.tags[order]])), object)
    return rising.where(order[np.lexsort((keys.argsort().argsort(), -scores[order]))[:_MOST_JUDGED]])


def _label(core: Core, pool: int) -> int:
    """A tag that too few hold is judged by the spellings that were used lately."""
    statistics = core.graph.statistics
    return (
        int(statistics.labels[pool]) if statistics.idf[pool] else statistics.label_if_permitted(pool, core.trends.spelt)
    )
