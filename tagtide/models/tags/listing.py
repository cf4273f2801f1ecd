"""From scored tags to lists: the steps that the tag rankers share."""

from collections.abc import Callable

import numpy as np

from tagtide.arrays.kernels import Array, Threads, inlined, kernel
from tagtide.arrays.ragged import Ragged
from tagtide.arrays.top_k import Scored, bar_for, select, to_front
from tagtide.models.synonyms.dedup import DedupFilter, admit, begin, expect, rule_out
from tagtide.models.tags.ranker import ENTRY, RankingContext
from tagtide.state.graph.languages import tag_fits, wanted


def on_threads(
    threads: Threads, users: Array, width: int, fill: Callable[[int, Array, Array], None], smallest: int = 64
) -> Array:
    """A row of `ENTRY` for each user, which `fill(thread, some users, their rows)` writes."""
    lists = np.zeros((len(users), width), ENTRY)
    threads.run(lambda thread, piece: fill(thread, users[piece], lists[piece]), len(users), smallest)
    return lists


@inlined
def fits(context: RankingContext, user: int, tag: int) -> bool:
    """Whether the tag fits the user's languages."""
    restricted = len(wanted(context.spoken.stated, user)) > 0
    return not restricted or tag_fits(context.spoken, context.network.held_by.size, user, tag)


@kernel
def fitting(context: RankingContext, user: int, candidates: Scored, count: int) -> int:
    """Keep the candidates that fit. It comes before Step 3, where one that does not would rule out its synonyms."""
    if not len(wanted(context.spoken.stated, user)):
        return count
    kept = 0
    for index in range(count):
        candidates.tags[kept], candidates.scores[kept] = candidates.tags[index], candidates.scores[index]
        kept += fits(context, user, candidates.tags[kept])
    return kept


@kernel
def resume(context: RankingContext, user: int, dedup: DedupFilter, entries: Array) -> int:
    """Start a pass of Step 3 that goes on from the entries that a list has. Returns their number."""
    begin(dedup, context.network, context.synsets, user)
    kept = 0
    while kept < len(entries) and entries[kept]["tag"]:
        rule_out(dedup, context.synsets, entries[kept]["tag"])
        kept += 1
    return kept


@kernel
def keep_best(
    context: RankingContext, user: int, candidates: Scored, count: int, best: Scored, dedup: DedupFilter, out: Array
) -> int:
    """Fill the list's free places with the best candidates that pass Step 3. Returns its length. `best` is scratch."""
    return keep_best_of(context, user, candidates, count, best, len(out) + 2, dedup, out)[0]


@kernel
def keep_best_of(
    context: RankingContext,
    user: int,
    candidates: Scored,
    count: int,
    best: Scored,
    limit: int,
    dedup: DedupFilter,
    out: Array,
) -> tuple[int, int]:
    """The same, and it leaves at least `limit` candidates in `best`, in order. Also returns how many."""
    given, count = len(out), fitting(context, user, candidates, count)
    while True:
        size = select(context.network.text, candidates, count, best, limit)
        expect(dedup, context.synsets, best.tags[:size])
        kept = given = resume(context, user, dedup, out[:given])
        for index in range(size):
            if kept < len(out) and admit(dedup, context.synsets, best.tags[index]):
                out[kept]["tag"], out[kept]["score"] = best.tags[index], best.scores[index]
                kept += 1
        if kept == len(out) or size == count:
            return kept, size
        limit *= 2


@kernel
def shortlist(text: Ragged, candidates: Scored, count: int, least: int, most: int, spare: Scored) -> int:
    """Keep, in no order, between `least` and `most` of the best candidates, whose scores are positive.

    Far quicker than sorting them. Which are kept does not depend on the order in which they stand.
    """
    size = to_front(candidates, count, bar_for(candidates.scores[:count], least, most))
    if size > most:
        size = select(text, candidates, size, spare, least)
        for index in range(size):
            candidates.tags[index], candidates.scores[index] = spare.tags[index], spare.scores[index]
    return size
