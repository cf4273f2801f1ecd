"""The sources of synonyms that the settings ask for."""

from pathlib import Path

from tagtide.errors import UsageError
from tagtide.models.redundancy import Source
from tagtide.models.spelling import Spelling
from tagtide.models.synonyms import SynonymGroups
from tagtide.resources.wordlists import read_lines
from tagtide.settings.dedupe import DedupeSettings
from tagtide.text import normalise


def synonym_sources(settings: DedupeSettings) -> list[Source]:
    sources: list[Source] = [Spelling()] if settings.spelling else []
    if settings.synonyms is not None:
        sources.append(SynonymGroups(_read_groups(settings.synonyms)))
    return sources


def _read_groups(path: Path) -> list[set[str]]:
    lines = read_lines(path, "dedupe.synonyms")
    if lines and not any("\t" in line.strip() for line in lines):
        raise UsageError(f"dedupe.synonyms: {path}: no line has a tab; put a tab between the tags of a group")
    return [set(filter(None, map(normalise, line.split("\t")))) for line in lines]
