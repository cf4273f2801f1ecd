"""The base of every table of settings, and the kinds of value that need their own reading."""

import re
from typing import Self

import msgspec


class Section(msgspec.Struct, frozen=True, kw_only=True):
    """A table of the settings file. `__post_init__` raises ValueError where its keys contradict each other."""


class Duration(float):
    """Seconds, written with a unit.

    >>> Duration.parse("1.5h")
    5400.0
    """

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|h|d|(?:second|minute|hour|day)s?)", str(text).strip().lower())
        if match is None or not float(match[1]):
            raise ValueError("expected a positive duration with its unit, such as 90s, 15m, 12h or 7d")
        return cls(float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[match[2][0]])


class Secret:
    """Text that never shows in a log, a message or a repr."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return bool(self._text)

    def __repr__(self) -> str:
        return "Secret(…)"
