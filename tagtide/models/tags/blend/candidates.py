"""Each user's best candidates as of their last refresh, from which their scores can be worked out again cheaply."""

from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, inlined, kernel, prefetch
from tagtide.arrays.ragged import ID, row
from tagtide.arrays.top_k import TIE, Scored
from tagtide.models.tags.blend.scoring import Model, Scratch, own_count, value_of, weight_of_own
from tagtide.state.graph.social_graph import Network

SUMMARY = np.dtype(
    [
        ("own", np.int64),  # `own_digest`.
        ("bound", np.float32),  # No other candidate scores more. 0 if there is no other.
        ("drift", np.float32),  # `Kept.drift` at the time.
        ("m", np.uint16),
        ("size", np.uint16),  # Candidates. 0 once they are no longer known to be the best.
        ("depth", np.uint16),  # How many of them reach to the list's last place.
        ("full", np.bool_),  # Whether the list has all its places filled.
    ]
)
CANDIDATE = np.dtype([("column", np.uint32), ("reach", np.float32), ("together", np.float32)])
# In a column's high bits: Step 3 admitted it; and its terms equal those of the one before, so only their texts differ.
_LISTED, _TWIN = 1 << 31, 1 << 30
_COLUMN = _TWIN - 1
STANDS, IN_DOUBT, CHANGED = range(3)  # A list is in doubt if a tag that was not kept may have entered it.
_GONE = 1e-5  # What is left of a term, as a share, when only rounding is.
_ROUNDING = 2e-6  # More than scores can be off by, from terms in single precision.


class Kept(NamedTuple):
    """By slot. With no rows, nothing is kept."""

    slots: Array  # By user.
    summaries: Array
    candidates: Array  # A row for each, best first.
    published: Array  # A row of scores for each.
    tolerance: float
    digests: Array  # By tag: a hash of what it adds to its holders' scores.
    drift: float  # The sum so far of `scoring.greatest_move`.
    floor: float  # `scoring.drift_floor`.


_NO_ROWS = np.zeros(0, SUMMARY), np.zeros((0, 0), CANDIDATE), np.zeros((0, 0), np.float32)
NOTHING_KEPT = Kept(np.zeros(0, ID), *_NO_ROWS, 0.0, np.zeros(0, np.int64), 0.0, 0.0)


@inlined
def column_of(candidate: np.void) -> np.uint64:
    return np.uint64(candidate["column"] & _COLUMN)


@kernel
def prefetch_kept(kept: Kept, slot: int) -> None:
    prefetch(kept.summaries, slot)
    prefetch(kept.published, slot * kept.published.shape[1])
    for index in range(0, kept.candidates.shape[1] + 4, 5):
        prefetch(kept.candidates, slot * kept.candidates.shape[1] + index)


@kernel
def own_digest(own: Array, digests: Array) -> int:
    digest = 0
    for tag in own:
        digest += digests[tag]
    return digest


@kernel
def keep(
    network: Network, model: Model, user: int, scratch: Scratch, best: Scored, size: int, entries: Array, kept: Kept
) -> None:
    """Keep the first of the `size` candidates in `best`, of which Step 3 has made the list `entries`."""
    summary, candidates, place = kept.summaries[kept.slots[user]], kept.candidates[kept.slots[user]], 0
    for index in range(min(size, len(candidates))):
        candidate, column = candidates[index], model.matrix.column_of[best.tags[index]]
        candidate["reach"], candidate["together"] = scratch.reach[column], scratch.own.sums[column]
        twin = index > 0 and best.scores[index - 1] - best.scores[index] <= TIE * best.scores[index]
        twin = twin and model.popularity[column] == model.popularity[column_of(candidates[index - 1])]
        twin = twin and candidate["together"] == candidates[index - 1]["together"]
        listed = place < len(entries) and entries[place]["tag"] == best.tags[index]
        candidate["column"] = column | listed * _LISTED | twin * _TWIN
        if listed:
            place, summary["depth"] = place + 1, index + 1
    summary["full"] = place == len(entries)
    whole = summary["full"] or (place > 0 and size <= len(candidates))
    summary["size"] = min(size, len(candidates)) if whole else 0
    if not summary["full"]:
        summary["depth"] = summary["size"]
    summary["bound"] = best.scores[len(candidates)] if size > len(candidates) else 0.0
    summary["own"], summary["m"] = own_digest(row(network.own, user), kept.digests), own_count(network, user)
    summary["drift"] = kept.drift * (1 - _ROUNDING)


@kernel
def revise(candidate: np.void, m: int, reach: float, together: float) -> bool:
    """Give a candidate other terms. Returns whether the list still shows it with the same source."""
    weight, before = weight_of_own(m), candidate["reach"]
    reach = reach if reach > _GONE * before else 0.0
    same = ((before > 0) == (reach > 0)) & ((weight * candidate["together"] > before) == (weight * together > reach))
    candidate["reach"], candidate["together"] = reach, together
    return bool(same or not candidate["column"] & _LISTED)


@kernel
def judge(popularity: Array, factors: Array, kept: Kept, slot: int) -> int:
    """Compare the list that a user's candidates give, with today's π, with the one that was published."""
    summary, candidates, published = kept.summaries[slot], kept.candidates[slot], kept.published[slot]
    bar, bar_popularity, place, tied = np.inf, 0.0, 0, True
    for index in range(summary["size"]):
        candidate = candidates[index]
        column = column_of(candidate)
        score = value_of(candidate["reach"], candidate["together"], summary["m"], popularity[column], factors[column])
        tied &= bool(candidate["column"] & _TWIN) and popularity[column] == bar_popularity
        if not (score * (1 + _ROUNDING) < bar or (tied and score <= bar * (1 + _ROUNDING))):
            return CHANGED
        if index < summary["depth"]:
            bar, bar_popularity, tied = score, popularity[column], True
        if candidate["column"] & _LISTED:
            if abs(score - published[place]) > (kept.tolerance - _ROUNDING) * min(score, published[place]):
                return CHANGED
            place += 1
    others = (summary["bound"] + kept.floor) * np.exp(max(0.0, kept.drift - summary["drift"])) - kept.floor
    return STANDS if not summary["bound"] or (summary["full"] and others * (1 + _ROUNDING) < bar) else IN_DOUBT
