"""From a table's row to the events that it states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tagtide.events import MAX_TAGS
from tagtide.streams.importers import Imported, cells
from tagtide.streams.importers.roles import Roles, TableKind, simplified

INTERACTIONS = ("retweet", "mention", "comment")
_INTERACTION_NAMES = {"repost": "retweet", "rt": "retweet", "share": "retweet", "reply": "comment", "replie": "comment"}
_INTERACTION_NAMES |= {"re": "comment", "mt": "mention"} | {name: name for name in INTERACTIONS}


@dataclass(frozen=True)
class Choices:
    """What the user has said about a table."""

    columns: dict[str, str] = field(default_factory=dict)  # From a role to a column's name or number.
    as_of: float = 0
    date_order: cells.DateOrder = None
    interaction: str = "retweet"
    tag_separator: str | None = None


class RowReader:
    """`events(row)` gives a row's events, or raises ValueError with the cause."""

    def __init__(self, kind: TableKind, roles: Roles, choices: Choices) -> None:
        self._roles, self._choices = roles, choices
        self._user, self._target, self._ts = roles["user"], roles.get("target", 0), roles.get("ts")
        self._type = {"follows": "follow", "blocks": "block"}.get(kind)
        readers = {"interactions": self._totals, "tags": self._tags, "hidden": self._hidden, "profiles": self._profile}
        self.events: Callable[[Sequence[str]], list[Imported]] = readers.get(kind, self._edge)

    def _time(self, row: Sequence[str]) -> float:
        if self._ts is None or row[self._ts].strip() in cells.MISSING:
            return self._choices.as_of
        return cells.moment(row[self._ts], self._choices.date_order)

    def _cell(self, row: Sequence[str], role: str) -> str | None:
        text = row[self._roles[role]].strip() if role in self._roles else ""
        return None if text in cells.MISSING else text

    def _edge(self, row: Sequence[str]) -> list[Imported]:
        user, target = cells.identifier(row[self._user], "the user"), cells.identifier(row[self._target], "the target")
        ts = self._choices.as_of if self._ts is None else self._time(row)
        return [{"type": self._type, "user": user, "target": target, "ts": ts}]

    def _totals(self, row: Sequence[str]) -> list[Imported]:
        [event], roles = self._edge(row), self._roles
        if not roles.keys().isdisjoint(INTERACTIONS):
            counts = {kind: cell for kind in INTERACTIONS if (cell := self._cell(row, kind)) is not None}
            return [event | {"type": kind, "total": cells.whole_number(cell, kind)} for kind, cell in counts.items()]
        event["type"], event["total"] = self._choices.interaction, 1
        if "type" in roles:
            given = row[roles["type"]]
            event["type"] = _INTERACTION_NAMES.get(simplified(given).removesuffix("s"))
            if event["type"] is None:
                raise ValueError(f"the type {given[:40]!r} is not retweet, mention or comment")
        if "count" in roles:
            count = row[roles["count"]]
            event["total"] = (
                int(count) if len(count) < 9 and count.isdecimal() else cells.whole_number(count, "the count")
            )
        return [event]

    def _tags(self, row: Sequence[str]) -> list[Imported]:
        user, ts = cells.identifier(row[self._user], "the user"), self._time(row)
        if "tags" in self._roles:
            tags = cells.tag_list(row[self._roles["tags"]], self._choices.tag_separator)
        else:
            tags = [tag] if (tag := cells.tag(row[self._roles["tag"]])) not in ("", "\\N", "NULL") else []
        if len(tags) > MAX_TAGS:
            raise ValueError(f"there are more than {MAX_TAGS} tags")
        return [{"type": "tag_add", "user": user, "tag": tag, "ts": ts} for tag in tags]

    def _hidden(self, row: Sequence[str]) -> list[Imported]:
        hidden = "hidden" not in self._roles or cells.flag(self._cell(row, "hidden") or "false", "hidden")
        user = cells.identifier(row[self._user], "the user")
        return [{"type": "hide" if hidden else "unhide", "user": user, "ts": self._time(row)}]

    def _profile(self, row: Sequence[str]) -> list[Imported]:
        event: Imported = {"type": "profile", "user": cells.identifier(row[self._user], "the user")}
        if (cell := self._cell(row, "category")) is not None:
            event["category"] = cells.tag(cell)
        if (cell := self._cell(row, "keywords")) is not None:
            event["keywords"] = cells.tag_list(cell, self._choices.tag_separator)
        if (cell := self._cell(row, "posts")) is not None:
            event["posts"] = cells.whole_number(cell, "posts")
        for role in ("spam", "suggestible"):
            if (cell := self._cell(row, role)) is not None:
                event[role] = cells.flag(cell, role)
        if event["user"].lower() in ("total", "grand total") and event.keys() == {"type", "user", "posts"}:
            raise ValueError("this looks like a spreadsheet's total, not a user")
        return [event | {"ts": self._time(row)}]
