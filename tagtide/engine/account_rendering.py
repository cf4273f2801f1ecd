"""From rows of `PLACE` to the JSON of `output.AccountList`."""

import numpy as np

from tagtide.arrays.kernels import Array, kernel, prefetch
from tagtide.arrays.ragged import Ragged
from tagtide.engine.json_text import LONGEST_ESCAPE, LONGEST_NUMBER, phrases, write_number, write_phrase, write_string
from tagtide.models.accounts.features import CLASSES
from tagtide.models.accounts.listing import REASONS, SOURCES
from tagtide.state.graph.user_ids import Table, name_of

NO_CLASS = len(CLASSES)
_BOOK = phrases(
    [
        *('{"user":', '{"account":', ',{"account":', ',"score":', ',"followed_by":[', ",", "]", "]}\n"),
        *(f',"class":"{name}","accounts":[' for name in CLASSES),
        ',"accounts":[',
        *(f',"source":"{name}"' for name in SOURCES),
        *(f',"reason":"{name}"}}' if name else "}" for name in REASONS),
    ]
)
_USER, _FIRST, _NEXT, _SCORE, _BACKERS, _COMMA, _END_BACKERS, _END, _CLASSES = range(9)
_SOURCES = _CLASSES + NO_CLASS + 1
_REASONS = _SOURCES + len(SOURCES)
_ROOM_FOR_PHRASES = 110 + LONGEST_NUMBER  # In one place.


def render_accounts(users: Array, classes: Array, lists: Array, names: Table) -> bytes:
    room = (len(lists) + lists.size) * _ROOM_FOR_PHRASES + LONGEST_ESCAPE * _length_of_names(names, users, lists)
    out = np.empty(room, np.uint8)
    return out[: _write_records(_BOOK, names, users, classes, lists, out)].tobytes()


@kernel
def _length_of_names(names: Table, users: Array, lists: Array) -> int:
    length = 0
    for position in range(len(users)):
        length += len(name_of(names, users[position]))
        for place in lists[position]:
            for user in (place["account"], place["first"], place["second"]):
                length += len(name_of(names, user))
                prefetch(names.text, names.ends[user] - 1)
    return length


@kernel
def _write_records(book: Ragged, names: Table, users: Array, classes: Array, lists: Array, out: Array) -> int:
    at = 0
    for position in range(len(users)):
        places = lists[position]
        at = write_string(out, write_phrase(out, at, book, _USER), name_of(names, users[position]))
        at = write_phrase(out, at, book, _CLASSES + (classes[position] if places[0]["account"] else NO_CLASS))
        for index in range(len(places)):
            place = places[index]
            if not place["account"]:
                break
            at = write_phrase(out, at, book, _NEXT if index else _FIRST)
            at = write_string(out, at, name_of(names, place["account"]))
            at = write_number(out, write_phrase(out, at, book, _SCORE), place["score"])
            at = write_phrase(out, at, book, _SOURCES + place["source"])
            if place["first"]:
                at = write_string(out, write_phrase(out, at, book, _BACKERS), name_of(names, place["first"]))
                if place["second"]:
                    at = write_string(out, write_phrase(out, at, book, _COMMA), name_of(names, place["second"]))
                at = write_phrase(out, at, book, _END_BACKERS)
            at = write_phrase(out, at, book, _REASONS + place["reason"])
        at = write_phrase(out, at, book, _END)
    return at
