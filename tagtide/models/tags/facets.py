"""Profile inference (§4.3): each facet's most likely value for a user, from the propagated scores.

The scores are Step 1's before idf, which would favour rare values, and without the exclusions.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tagtide.arrays.kernels import Array, PerThread, Threads, kernel
from tagtide.arrays.ragged import ID, distinct, grown, row
from tagtide.arrays.top_k import TIE, Scored, allocate, offer
from tagtide.models.tags.listing import on_threads
from tagtide.models.tags.propagation import Matrix, Neighbourhoods, Propagation, propagate
from tagtide.models.tags.ranker import FIRST_VALUE, RankingContext
from tagtide.output import Facet
from tagtide.state.graph.pools import ByPool
from tagtide.state.graph.social_graph import Graph, GraphDelta, Network

EVIDENCE = 3  # Tags, and so places, for each facet.
Meanings = Mapping[str, Mapping[str, str]]  # By tag and facet: the value that the tag stands for.


class _Job(NamedTuple):
    radius: int
    value_of: Array
    evidence: Scored  # The rest is scratch space.
    sums: Array  # By value; all zero between uses.
    stated: Array  # By value: whether the user holds a tag for it; all false between uses.


class FacetInferrer:
    """Sums the propagated scores of the tags that stand for each value of a facet, and picks the highest."""

    def __init__(self, meanings: Meanings, graph: Graph, radius: int, threads: Threads) -> None:
        self.radius = radius
        self.values = [("", ""), *sorted({pair for meaning in meanings.values() for pair in meaning.items()})]
        self.facets = sorted({facet for facet, _ in self.values[1:]})
        self.width = EVIDENCE * len(self.facets)
        self.value_of = np.zeros((0, len(self.facets)), ID)  # By tag and facet: an index into `values`.
        self._ids = {pair: number for number, pair in enumerate(self.values)}
        self._graph, self._threads = graph, threads
        self._meanings = ByPool(graph.pools, ((tag, pair) for tag, pairs in meanings.items() for pair in pairs.items()))
        self._meaningful = np.zeros(0)  # By tag: 1 if it stands for any value.
        self._neighbourhoods = Neighbourhoods(threads)
        count = len(self.values)
        self._scratch = PerThread(lambda: (allocate(EVIDENCE), np.zeros(count), np.zeros(count, bool)))

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> None:
        self._meaningful = grown(self._meaningful, len(context.network.idf))
        self.value_of = grown(self.value_of, len(self._meaningful))
        # At each naming, since the id of a forgotten tag is given to another.
        self.look_up(delta.named)
        self._neighbourhoods.invalidate(context.network, delta, self._meaningful if len(delta.named) else None)

    def look_up(self, tags: Array) -> None:
        named = distinct(tags)
        self.value_of[named], self._meaningful[named] = 0, 0
        for tag, pairs in zip(named.tolist(), self._meanings.take(named), strict=True):
            for pair in reversed(pairs):  # Where spellings of one tag disagree, the file's first counts.
                self.value_of[tag, self.facets.index(pair[0])], self._meaningful[tag] = self._ids[pair], 1

    def infer(self, context: RankingContext, users: Array) -> Array:
        """For each user and facet, `EVIDENCE` entries: a tag, the value as its origin, and the confidence."""
        self._neighbourhoods.prepare(context.network, users, self.radius)
        matrix, spaces = self._neighbourhoods.matrix, self._neighbourhoods.scratch

        def fill(thread: int, some: Array, out: Array) -> None:
            job = _Job(self.radius, self.value_of, *self._scratch[thread])
            _infer(context.network, matrix, some, job, spaces[thread], out)

        return on_threads(self._threads, users, self.width, fill)

    def facets_of(self, users: Array, entries: Array) -> list[list[Facet]]:
        facets: list[list[Facet]] = [[] for _ in entries]
        grouped = entries.reshape(len(entries), len(self.facets), EVIDENCE)
        filled = np.nonzero(grouped["tag"][:, :, 0])
        found = grouped[filled]
        evidence, texts = found["tag"], self._graph.texts(found["tag"])
        for at in np.flatnonzero(((self._graph.statistics.holders[evidence] == 0) & (evidence > 0)).any(axis=1)):
            texts[at] = self._graph.texts(evidence[at], users[filled[0][at]])
        columns = filled[0], FIRST_VALUE - found["origin"][:, 0], found["score"][:, 0], texts
        for position, value, confidence, tags in zip(*(column.tolist() for column in columns), strict=True):
            facet, name = self.values[value]
            facets[position].append(Facet(facet, name, confidence, list(filter(None, tags))))
        return facets


@kernel
def _infer(network: Network, matrix: Matrix, users: Array, job: _Job, scratch: Propagation, out: Array) -> None:
    for position in range(len(users)):
        count = propagate(network, matrix, users[position], job.radius, scratch)
        for facet in range(job.value_of.shape[1]):
            values, size = job.value_of[:, facet], 0
            value, confidence = _likeliest(network, users[position], values, scratch.found, count, job)
            for index in range(count if value else 0):
                tag = scratch.found.tags[index]
                if values[tag] == value:
                    size = offer(network.text, job.evidence, size, EVIDENCE, tag, scratch.found.scores[index])
            for place in range(size):
                entry = out[position, facet * EVIDENCE + place]
                entry["tag"], entry["origin"] = job.evidence.tags[place], FIRST_VALUE - value
                entry["score"] = confidence


@kernel
def _likeliest(network: Network, user: int, values: Array, found: Scored, count: int, job: _Job) -> tuple[int, float]:
    """A value that the user states wins. Failing that, one who has dismissed a tag of the facet gets none."""
    sums, stated, tags = job.sums, job.stated, found.tags[:count]
    states, refuses = False, False
    for tag in row(network.own, user):
        stated[values[tag]] = True
        states |= values[tag] != 0
    for tag in row(network.dismissed, user):
        refuses |= values[tag] != 0
    best, total = 0, 0.0
    for index in range(count):
        if values[tags[index]]:
            sums[values[tags[index]]] += found.scores[index]
            total += found.scores[index]
    for tag in tags:
        value = values[tag]
        if value and (stated[value] if states else not refuses):
            tied = abs(sums[value] - sums[best]) <= TIE * sums[value]
            best = value if (value < best if tied else sums[value] > sums[best]) else best
    confidence = sums[best] / total
    for tag in tags:
        sums[values[tag]], stated[values[tag]] = 0.0, False
    return best, confidence
