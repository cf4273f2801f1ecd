"""A list is worth publishing when anything but its scores changes, or a score moves past the tolerance."""

import json
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from engines import engine_with, follow, tags

from tagtide.arrays.ragged import rows_of_bytes
from tagtide.engine.change_filter import ChangeFilter

EVENTS = [
    *(follow("a", "b"), follow("a", "e"), follow("b", "c"), follow("e", "c")),
    *(tags("b", "Jazz"), tags("d", "Jazz", "piano")),
]
SETTINGS = {"tags.ranker": "ltpa", "accounts.enabled": True, "publish.tolerance": 0}


@pytest.mark.parametrize(
    ("before", "after", "published"),
    [
        ((1, 0.5), (1, 0.52), False),
        ((1, 0.5), (1, 0.53), True),
        ((1, 0.5), (1, -0.5), True),
        ((1, 0.0000099), (1, 1e-5), False),
        ((1, 1.5e-7), (1, 1.5e-8), True),
        ((1, 0.5), (2, 0.5), True),
        ((1, 1e20), (1, 1.01e20), False),
        (('score":100', 0.5), ('score":101', 0.5), True),
        (("a\0", 0.5), ("a", 0.5), True),
    ],
)
def test_what_counts_as_a_change(before, after, published):
    change_filter, user = ChangeFilter(width=1, tolerance=0.05), np.array([1], np.int32)
    texts = (json.dumps({"tag": tag, "score": score}, separators=",:").encode() for tag, score in (before, after))
    first, second = (change_filter.fingerprints(rows_of_bytes([text])) for text in texts)
    assert len(change_filter.update(user, first)) == 1
    assert len(change_filter.update(user, second)) == published


def published_by(engine, kind):
    """As a topic holds them."""
    lines = b"".join(piece.text for piece in engine._core.recommender(kind).lists()).splitlines()
    return {json.loads(line)["user"].encode(): line for line in lines}


def republished(kind, published, events=EVENTS):
    engine = engine_with(events, SETTINGS)
    engine._core.recommenders[kind].restore(published)
    return [record.user for record in engine._core.changes(kind)]


@pytest.mark.parametrize("kind", ["tags", "accounts"])
def test_a_restart_republishes_nothing(kind):
    # The most-held tag scores 13/1024, which lies halfway between two numbers of seven digits.
    halfway = [follow(2 * n, 2 * n + 1) for n in range(512)] + [tags(n, "jazz") for n in range(13)]
    for events in (EVENTS, halfway):
        published = published_by(engine_with(events, SETTINGS), kind)
        assert published and republished(kind, published, events) == []


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("tags", b'"tag":"jazz"', b'"tag":"jazy"'),
        ("tags", b'"Jazz"', b'"JAZZ"'),
        ("tags", b'"network"', b'"popular"'),
        ("tags", b'"parent":"jazz"', b'"parent":"rock"'),
        ("tags", b"}]}", b'}],"facets":[{"facet":"f","value":"v","confidence":1.0,"evidence":[]}]}'),
        ("tags", b"}]}", b"}" + b',{"tag":"x","label":"x","score":1.0,"source":"posts"}' * 20 + b"]}"),
        ("tags", b"}]}", b"}]"),
        ("tags", b'"user":"a"', b'"user":"b"'),
        ("accounts", b'"account":"c"', b'"account":"d"'),
        ("accounts", b'"network"', b'"hybrid"'),
        ("accounts", b'["b","e"]', b'["e","b"]'),
        ("accounts", b'["b","e"]', b'["b"]'),
        ("accounts", b'["b","e"]', b'["b","e","d"]'),
        ("accounts", b'"accounts"', b'"class":"fake","accounts"'),
        ("accounts", b'"followed_by_followees"', b'"popular"'),
    ],
)
def test_any_other_difference_from_a_restored_record_republishes_it(kind, old, new):
    published = published_by(engine_with(EVENTS, SETTINGS), kind)
    assert old in published[b"a"]
    assert republished(kind, published | {b"a": published[b"a"].replace(old, new)}) == ["a"]


@pytest.mark.parametrize("kind", ["tags", "accounts"])
@pytest.mark.parametrize("value", [b"unknown", b"\xff", b"[]", b'{"user":"gone","tags":[]}'])
def test_a_value_that_is_no_list_is_overwritten_by_the_list_or_a_tombstone(kind, value):
    published = published_by(engine_with(EVENTS, SETTINGS), kind)
    assert republished(kind, published | {b"a": value, b"gone": value, b"withdrawn": None}) == ["a", "gone"]


def test_a_tag_that_takes_the_id_of_a_forgotten_one_is_published():
    engine = engine_with([follow("a", "b"), tags("b", "jazz")])
    before, tag_ids = engine.changes(), engine._core.tables.vocabulary.tags
    jazz = tag_ids["jazz"]
    engine.apply({"type": "delete_user", "user": "b"})
    engine._core.ingest.erase(engine._core.tables.users.ids(["b"]))
    assert engine._core.forget_unused_tags() == 1
    engine.apply([follow("a", "c"), tags("c", "rock")])
    assert tag_ids["rock"] == jazz
    assert msgspec.json.encode(engine.changes()) == msgspec.json.encode(before).replace(b"jazz", b"rock")


@pytest.mark.parametrize("kind", ["tags", "accounts"])
def test_records_escape_what_the_json_library_does(kind):
    names = ['a"\\', "b\n\t\0\x1f\x7f", 'score":1', "é\u2028😀"]
    events = [follow(user, other) for user, other in pairwise(names)] + [tags(names[2], 'x"\\/', 'Score":2')]
    engine = engine_with(events, SETTINGS)
    records = list(engine._core.recommender(kind).records())
    assert len(records) >= 2 and {record.user for record in records} <= set(names)
    assert list(published_by(engine, kind).values()) == list(map(msgspec.json.encode, records))
    assert republished(kind, published_by(engine, kind), events) == []
