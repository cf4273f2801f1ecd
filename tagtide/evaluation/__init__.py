"""Experiments on a log: hiding tags, scoring rankers against them, training, tuning and the studies."""

from collections.abc import Callable

Tell = Callable[[str], None]  # Shows the user a line of progress.
