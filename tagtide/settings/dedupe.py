"""Settings of Step 3: which tags mean the same."""

from pathlib import Path

from tagtide.settings.section import Section


class DedupeSettings(Section, frozen=True):
    spelling: bool = True
    synonyms: Path | None = None
    knowledge: Path | None = None
