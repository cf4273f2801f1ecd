"""Importing what only an extra installs."""

from importlib import import_module
from typing import Any

from tagtide.errors import UsageError


def require(module: str, extra: str, place: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UsageError(f"{place} needs the package {module}: pip install 'tagtide[{extra}]'") from None
