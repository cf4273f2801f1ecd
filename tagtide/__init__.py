"""A streaming tag recommender for social networks. `Engine` is the way in from Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagtide.client import Client
    from tagtide.engine import Engine
    from tagtide.errors import BadEventsError, TagtideError
    from tagtide.output import Account, AccountList, Suggestion, TagList
    from tagtide.settings import Settings, load_settings

__all__ = [
    "Account",
    "AccountList",
    "BadEventsError",
    "Client",
    "Engine",
    "Settings",
    "Suggestion",
    "TagList",
    "TagtideError",
    "load_settings",
]

# Imported on first use, so that the command line starts without Numba.
_HOMES = {
    "Account": "output",
    "AccountList": "output",
    "BadEventsError": "errors",
    "Client": "client",
    "Engine": "engine",
    "Settings": "settings",
    "Suggestion": "output",
    "TagList": "output",
    "TagtideError": "errors",
    "load_settings": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tagtide' has no attribute {name!r}")
    return getattr(import_module(f"tagtide.{_HOMES[name]}"), name)
