"""LTPA (Yang, Xiao, Tong, Zhang and Wang, DASFAA 2015): the three steps, in rounds, in one compiled pass."""

from typing import NamedTuple

from tagtide.arrays.kernels import Array, PerThread, Threads, kernel
from tagtide.arrays.top_k import TIE, Scored, allocate, beats, select
from tagtide.models.synonyms.dedup import DedupFilter, DedupFilters, admit, begin, expect
from tagtide.models.tags.listing import fits, fitting, on_threads, resume
from tagtide.models.tags.ltpa.expansion import Expansions, expand, expansions
from tagtide.models.tags.propagation import (
    Matrix,
    Neighbourhoods,
    Propagation,
    prefetch_hop,
    prefetch_onward,
    propagate,
)
from tagtide.models.tags.ranker import FROM_NETWORK, RankingContext
from tagtide.settings.ranking import TagSettings
from tagtide.state.graph.social_graph import GraphDelta


class _Job(NamedTuple):
    k: int
    radius: int
    q: int
    damping: float
    seeds: Scored  # Scratch space: the best of the propagated tags, in order.
    expansions: Expansions


class Ltpa:
    """Local tag propagation: s(u,·) = (T + PT + … + PʳT)[u,·] · idf, for r = `tags.radius`.

    Each of the best tags p brings in the q that co-occur with it most, scored λ · s(p) · c(p,t) · idf(t) / Z.

    >>> from tagtide.testing import example
    >>> [(each.tag, each.score) for each in example({"tags.ranker": "ltpa"}).tags("a")]
    [('jazz', 0.66126), ('piano', 0.4872311), ('rock', 0.1469467), ('guitar', 0.07347333)]
    """

    def __init__(self, settings: TagSettings, threads: Threads, dedups: DedupFilters, megabytes: float) -> None:
        self.radius, k, q = settings.radius, settings.k, settings.expansions
        self._threads, self._dedups = threads, dedups
        self._neighbourhoods = Neighbourhoods(threads, megabytes=megabytes)
        self._version = 0
        self._jobs = PerThread(
            lambda tags: _Job(k, self.radius, q, float(settings.damping), allocate(tags), expansions(tags, q))
        )

    def invalidate(self, context: RankingContext, delta: GraphDelta) -> bool:
        factors, self._version = context.network.idf if context.version != self._version else None, context.version
        self._neighbourhoods.invalidate(context.network, delta, factors)
        self._jobs.grow(len(context.network.idf))
        return False

    def rank(self, context: RankingContext, users: Array, length: int) -> Array:
        self._neighbourhoods.prepare(context.network, users, self.radius)
        matrix, scratch = self._neighbourhoods.matrix, self._neighbourhoods.scratch

        def fill(thread: int, some: Array, lists: Array) -> None:
            _rank(context, matrix, some, self._jobs[thread], scratch[thread], self._dedups[thread], lists)

        return on_threads(self._threads, users, length, fill, smallest=256)


@kernel
def _rank(
    context: RankingContext,
    matrix: Matrix,
    users: Array,
    job: _Job,
    scratch: Propagation,
    dedup: DedupFilter,
    out: Array,
) -> None:
    network, k = context.network, job.k
    for position in range(len(users)):
        user, following = users[position], users[min(position + 1, len(users) - 1)]
        prefetch_hop(network, users[min(position + 2, len(users) - 1)])
        prefetch_onward(network, matrix, following)
        candidates = fitting(context, user, scratch.found, propagate(network, matrix, user, job.radius, scratch))
        seeds, selected = 0, 0
        while True:
            seeds = min(seeds + k, candidates)
            if seeds > selected:
                # Twice as many as this round needs, since a user with tags of their own usually needs another.
                selected = select(network.text, scratch.found, candidates, job.seeds, 2 * seeds)
                expect(dedup, context.synsets, job.seeds.tags[:selected])
            expanded = expand(context, job.seeds, seeds, job.q, job.damping, job.expansions)
            begin(dedup, network, context.synsets, user)
            if _keep(context, job, user, seeds, expanded, dedup, out[position, :k]) == k or seeds == candidates:
                break
        if out.shape[1] > k and out[position, k - 1]["tag"]:
            _lengthen(context, job, user, scratch.found, candidates, dedup, out[position])


@kernel
def _lengthen(
    context: RankingContext, job: _Job, user: int, found: Scored, count: int, dedup: DedupFilter, out: Array
) -> None:
    """Fill the places after k from a last round, in which every propagated tag is a seed.

    Further rounds of k would reorder the published list. Only the seeds that can reach these places are expanded.
    """
    parents, second, seeds = job.expansions.parents, job.expansions.found, len(out)
    while True:
        seeds = select(context.network.text, found, count, job.seeds, 2 * seeds)
        for tag in found.tags[:count]:
            parents[tag] = tag
        expanded = expand(context, job.seeds, seeds, job.q, job.damping, job.expansions)
        while seeds < count and expanded and second.scores[expanded - 1] <= job.seeds.scores[seeds - 1] * (1 + 2 * TIE):
            expanded -= 1  # A later seed may beat it.
            parents[second.tags[expanded]] = 0
        resume(context, user, dedup, out[: job.k])
        kept = job.k + _keep(context, job, user, seeds, expanded, dedup, out[job.k :])
        for tag in found.tags[:count]:
            parents[tag] = 0
        if kept == len(out) or seeds == count:
            return


@kernel
def _keep(
    context: RankingContext, job: _Job, user: int, seeds: int, expanded: int, dedup: DedupFilter, out: Array
) -> int:
    """Merge the seeds and the expansions, best first, through Step 3 into `out`. Returns how many it kept."""
    first, second, parents = job.seeds, job.expansions.found, job.expansions.parents
    i, j, kept = 0, 0, 0
    while kept < len(out) and (i < seeds or j < expanded):
        if j == expanded or (
            i < seeds and beats(context.network.text, first.tags[i], first.scores[i], second.tags[j], second.scores[j])
        ):
            tag, score, origin = first.tags[i], first.scores[i], FROM_NETWORK
            i += 1
        else:
            tag, score, origin = second.tags[j], second.scores[j], parents[second.tags[j]]
            j += 1
        if (origin == FROM_NETWORK or fits(context, user, tag)) and admit(dedup, context.synsets, tag):
            out[kept]["tag"], out[kept]["origin"], out[kept]["score"] = tag, origin, score
            kept += 1
    for entry in out[kept:]:
        entry["tag"], entry["origin"], entry["score"] = 0, 0, 0.0
    for used in (first.tags[:seeds], second.tags[:expanded]):
        for tag in used:
            parents[tag] = 0
    return kept
