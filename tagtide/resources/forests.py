"""Model files: JSON, checked as it is read, and never run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from tagtide.errors import UsageError
from tagtide.models.forest import FORMAT, Forest

Model = TypeVar("Model")


class _Versioned(msgspec.Struct):
    format: int


def read_forest(path: Path | None, setting: str, features: Sequence[str]) -> Forest:
    """The model in the file that `setting` names. It must have been trained on these features."""
    if path is None:
        raise UsageError(f"the learned ranker needs {setting}; `tagtide tune` trains a model and writes the settings")
    forest = read_versioned(path, setting, Forest, FORMAT)
    if forest.features != list(features):
        raise UsageError(f"{setting}: {path} was trained on other features; run `tagtide tune` again")
    return forest


def read_versioned(path: Path, setting: str, kind: type[Model], newest: int) -> Model:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Versioned).format) > newest:
            raise UsageError(f"{setting}: {path} has format {found}, and this tagtide reads up to {newest}; upgrade it")
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise UsageError(f"{setting}: {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{setting}: {path} is damaged, or not a model of tagtide's: {error}") from None
