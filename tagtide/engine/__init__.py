"""The synchronous core that joins state and models. `replay`, the worker and users' tests all drive it."""

from tagtide.engine.core import Engine

__all__ = ["Engine"]
