"""The ranker that the settings ask for, and profile inference. Only what is asked for is imported."""

from typing import TYPE_CHECKING

from tagtide.compiled import Threads
from tagtide.models.ltpa import Ltpa
from tagtide.models.popular import Popular
from tagtide.models.ranker import Ranker
from tagtide.models.redundancy import Sieves
from tagtide.settings import Settings
from tagtide.state.graph import Graph
from tagtide.state.names import Names

if TYPE_CHECKING:
    from tagtide.models.facets import Profiler
    from tagtide.models.forest import Forest


def tag_ranker(settings: Settings, graph: Graph, threads: Threads, sieves: Sieves, forest: "Forest | None") -> Ranker:
    """A `forest` stands in for the file that `tags.model` names."""
    name, k = settings.tags.ranker, settings.tags.k
    if name == "ltpa":
        return Ltpa(settings.tags, threads, sieves)
    if name == "popular":
        return Popular(k, sieves)
    if name == "learned":
        from tagtide.models.features import FEATURES, Features
        from tagtide.models.learned import Learned
        from tagtide.resources.forests import read_forest

        forest = forest or read_forest(settings.tags.model, "tags.model", FEATURES)
        return Learned(forest, Features(k, graph, threads), k, threads, sieves)

    from tagtide.models.baselines import Baseline

    return Baseline(name, k, graph.tables, threads, sieves)


def profiler(settings: Settings, tags: Names, threads: Threads) -> "Profiler | None":
    if settings.facets.file is None:
        return None

    from tagtide.models.facets import Profiler
    from tagtide.resources.facets import read_facets

    return Profiler(read_facets(settings.facets.file), tags, settings.tags.radius, threads)
