"""Model files: JSON, checked as it is read, and never run."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from tagtide.errors import UsageError
from tagtide.models.forest import FORMAT, Forest


class _Versioned(msgspec.Struct):
    format: int


def read_forest(path: Path | None, setting: str, features: Sequence[str]) -> Forest:
    """The model in the file that `setting` names. It must have been trained on these features."""
    if path is None:
        raise UsageError(f"the learned ranker needs {setting}; `tagtide tune` trains a model and writes the settings")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise UsageError(f"{setting}: {path} has format {found}, and this tagtide reads up to {FORMAT}; upgrade it")
        forest = msgspec.json.decode(text, type=Forest)
    except OSError as error:
        raise UsageError(f"{setting}: {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{setting}: {path} is damaged, or not a model of tagtide's: {error}") from None
    if forest.features != list(features):
        raise UsageError(f"{setting}: {path} was trained on other features; run `tagtide tune` again")
    return forest
