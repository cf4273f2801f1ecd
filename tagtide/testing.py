"""pytest fixtures for users' own tests. They are there as soon as tagtide is installed."""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tagtide.engine import Engine


@pytest.fixture
def tagtide_settings() -> dict[str, Any]:
    """The settings of `tagtide_engine`. Override this fixture to change them."""
    return {}


@pytest.fixture
def tagtide_engine(tagtide_settings: dict[str, Any]) -> "Engine":
    """An empty recommender in this process."""
    from tagtide.engine import Engine

    return Engine(tagtide_settings)
