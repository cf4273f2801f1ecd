"""The ranker that the settings ask for."""

from tagtide.compiled import Threads
from tagtide.models.ltpa import Ltpa
from tagtide.models.ranker import Ranker
from tagtide.models.redundancy import Sieves
from tagtide.settings import Settings


def tag_ranker(settings: Settings, threads: Threads, sieves: Sieves) -> Ranker:
    return Ltpa(settings.tags, threads, sieves)
