"""The containers under the graph behave like the plain Python ones that they stand in for."""

import random
from collections import Counter
from contextlib import closing
from itertools import chain

import numpy as np
import pytest
from aiokafka.partitioner import DefaultPartitioner
from samples import START, random_events

from tagtide import Engine, TagtideError, load_settings
from tagtide.arrays.accumulator import accumulator
from tagtide.arrays.kernels import Threads
from tagtide.arrays.ragged import ID, Rows, packed
from tagtide.columns import columns_of
from tagtide.events import decode_all, encode
from tagtide.models.tags.held import HeldColumns, add_columns, has_columns, tag_count
from tagtide.state import file_rows, records
from tagtide.state.export import export
from tagtide.state.facts import FACT, Kind
from tagtide.state.formats import EDGES, PROFILES
from tagtide.state.graph.cooccurrence import Cooccurrence
from tagtide.state.graph.user_ids import Users
from tagtide.state.packing import FactRows
from tagtide.state.store import Store
from tagtide.state.tables import Tables
from tagtide.streams.worker.placement import Placement


@pytest.mark.parametrize("seed", range(5))
def test_rows_are_lists(seed):
    rng, rows, lists = random.Random(seed), Rows(ID), [[] for _ in range(50)]
    rows.grow(50)
    for _ in range(300):
        chosen = rng.sample(range(50), rng.randint(0, 8))
        new = [[rng.randrange(999) for _ in range(rng.choice([0, 1, 5, 300]))] for _ in chosen]
        replace = rng.random() < 0.4
        flat = np.array([item for items in new for item in items], ID)
        (rows.replace if replace else rows.extend)(
            np.array(chosen, ID), packed(np.array(list(map(len, new)), ID), flat)
        )
        for index, items in zip(chosen, new, strict=True):
            lists[index] = items if replace else lists[index] + items
        assert [rows[index].tolist() for index in range(50)] == lists


@pytest.mark.parametrize("seed", range(3))
def test_rows_in_files_are_bytes(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(file_rows, "_BUFFER_BYTES", 1000)
    monkeypatch.setattr(file_rows, "_WASTE_ALLOWED", 5000)
    rng, expected = random.Random(seed), [b""] * 30
    with closing(file_rows.FileRows(tmp_path)) as rows:
        rows.grow(30)
        for _ in range(300):
            chosen = rng.sample(range(30), rng.randint(0, 8))
            new = [rng.randbytes(rng.choice([0, 1, 5, 300])) for _ in chosen]
            data = np.frombuffer(bytearray().join(new), np.uint8)
            rows.replace(np.array(chosen, ID), packed(np.array(list(map(len, new)), ID), data))
            for index, content in zip(chosen, new, strict=True):
                expected[index] = content
            asked = rng.choice([range(30), rng.choices(range(30), k=5)])
            assert rows.select(np.array(asked)).data.tobytes() == b"".join(expected[index] for index in asked)
        assert rows.wasteful and not list(tmp_path.iterdir())


def test_facts_come_out_of_their_packing_as_they_went_in():
    rng, rows, users = np.random.default_rng(0), FactRows(), np.arange(20, dtype=ID)
    sizes = rng.integers(0, 200, len(users))
    facts = np.zeros(sizes.sum(), FACT)
    facts["kind"], facts["key"] = rng.choice(list(Kind), len(facts)), rng.choice([0, 1, 255, 2**31 - 1], len(facts))
    facts["ts"] = rng.choice([0, 1, 5e-324, START + 0.123456], len(facts))
    facts["value"] = rng.choice([0, 1, 2, 3, -1, 2**63 - 1, -(2**63)], len(facts))
    rows.grow(len(users))
    rows.replace(users, packed(sizes, facts))
    assert (rows.take(users).size.tolist(), rows.take(users).data.tolist()) == (sizes.tolist(), facts.tolist())


def test_a_folder_that_is_opened_again_has_the_configured_cache(tmp_path):
    for _ in range(2):
        with Store(tmp_path, load_settings({"state.cache_mb": 100}), "replay") as store:
            assert store._db.property_int_value("rocksdb.block-cache-capacity") == 50 * 2**20


def test_users_are_a_dict():
    rng, users, known = random.Random(0), Users(), {}
    alphabet = ["a", "b", "\0", "é", "机", "😀", "same-last-bytes"]
    for _ in range(30):
        names = [
            "".join(rng.choices(alphabet, k=rng.choice([1, 2, 5, 9, 40, 200]))) for _ in range(rng.randrange(3000))
        ]
        assert users.ids(names).tolist() == [known.setdefault(name, len(known) + 1) for name in names]
    assert users.texts[1 : users.count].tolist() == list(known)
    assert (users.find("nobody"), users.find(""), users.count) == (0, 0, len(known) + 1)
    with pytest.raises(TagtideError, match="not valid Unicode"):
        users.find("\ud800")


def test_a_compacted_changelog_in_any_order_gives_the_same_facts():
    rng, tables = random.Random(1), Tables()
    events = random_events(rng, 6000, users=7, days=400, distinct_times=True)
    events = [event for event in events if event["type"] != "delete_user"]
    changelog = {EDGES: {}, PROFILES: {}}
    for first in range(0, len(events), 100):
        batch = columns_of(decode_all(list(map(encode, events[first : first + 100]))).events)
        changes = tables.fold([tables.read(batch, [])])
        for table, changed in records.encode(changes, tables).items():
            changelog[table] |= changed
        tables.write(changes)
    assert b"1:0" in changelog[EDGES]

    replica = Tables()
    for table, latest in changelog.items():
        for key in rng.sample(list(latest), len(latest)):
            records.write(table, {key: latest[key]}, replica)
    assert list(export(replica)) == list(export(tables))


def test_unused_tags_are_freed():
    engine = Engine()
    for turn in range(20):
        words = [f"{turn}-{n}" for n in range(100)]
        engine.apply({"type": "profile", "user": "a", "keywords": words, "ts": START + turn})
        engine._core.forget_unused_tags()
    assert engine._core.tables.vocabulary.tags.count <= 201


def test_one_follow_among_200_000_rewrites_one_small_record():
    engine = Engine()
    engine.apply({"type": "follow", "user": "collector", "target": number} for number in range(200_000))
    batch = columns_of(decode_all([b'{"type":"unfollow","user":"collector","target":"77777","ts":5}']).events)
    changed = records.encode(engine._core.tables.fold([engine._core.tables.read(batch, [])]), engine._core.tables)[
        EDGES
    ]
    assert len(changed) == 2 and max(map(len, changed.values())) < 4000  # The follow's page, and the dismissal's.


def test_users_are_placed_as_kafkas_clients_place_their_keys():
    rng, users = random.Random(0), Users()
    names = list({"".join(rng.choices("ab/é机😀", k=rng.randint(1, 20))) for _ in range(500)})
    placement = Placement(users, 12)
    for some in (names[:100], names):
        expected = [DefaultPartitioner()(name.encode(), range(12), range(12)) for name in some]
        assert placement.of(users.ids(some)).tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_cooccurrence_rows_keep_their_counts_and_their_bands_through_changes(seed):
    rng, counts, held = random.Random(seed), Cooccurrence(Threads(2)), [[] for _ in range(150)]
    counts.grow(40)
    for _ in range(60):
        users = rng.sample(range(150), rng.choice([1, 3, 100]))
        before, commonest = [held[user] for user in users], rng.randrange(1, 40)
        for user in users:
            held[user] = list({rng.choice([commonest, rng.randrange(1, 6), rng.randrange(1, 40)]) for _ in range(4)})
        sides = before, [held[user] for user in users]
        counts.revise(*(packed(np.array(list(map(len, s))), np.fromiter(chain(*s), ID)) for s in sides))
        for tag in range(1, 40):
            pairs = counts.rows[tag].tolist()
            expected = Counter(other for own in held if tag in own for other in own if other != tag)
            assert sorted(pairs) == sorted(expected.items())
            bands = [count.bit_length() for _, count in pairs]
            assert bands == sorted(bands, reverse=True)


@pytest.mark.parametrize("highest", [50, 2**21 + 10])
def test_columns_are_read_back_whether_or_not_they_fit_a_slot(highest):
    rng, held, tags = random.Random(highest), HeldColumns(), Rows(ID)
    column_of = np.array([0, 0, 0, *range(highest, highest - 37, -1)], np.uint32)
    held.grow(70)
    tags.grow(70)
    vector = accumulator(highest + 1)
    for _ in range(400):
        user, own = rng.randrange(70), rng.sample(range(1, 40), rng.choice([0, 1, 2, 10, 11, 12, 13, 30]))
        tags.replace(np.array([user]), packed(np.array([len(own)]), np.array(own, ID)))
        held.read(tags.view, column_of, np.array([user], ID))
        for each in (user, rng.randrange(70)):
            columns = [column for column in column_of[tags[each]].tolist() if column]
            assert vector.touched[: add_columns(held.view, each, 1.0, vector, 0)].tolist() == columns
            assert (tag_count(held.view, each), has_columns(held.view, each)) == (len(tags[each]), bool(columns))
            vector.sums[columns] = 0
