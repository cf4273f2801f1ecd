"""A damaged state folder gives the right result or a refusal."""

import os
import random
from collections import Counter

import pytest
from damage import RUNS, SEED, copy, damage, right_or_refused
from processes import tagtide
from samples import random_events, write_log

from tagtide import Settings, TagtideError
from tagtide.state.store import Store
from tagtide.streams.stored import tables_from_folder


def test_random_damage_to_the_folder_of_a_replay(tmp_path):
    rng, whole, folder, outcomes = random.Random(SEED), tmp_path / "whole", tmp_path / "state", Counter()
    events = random_events(rng, 9000, users=400, distinct_times=True)
    logs = [write_log(tmp_path / f"{part}.jsonl", events[part::3]) for part in range(3)]
    for log in logs[:2]:
        tagtide("replay", log, "--state", whole)
    expected = {"export": tagtide("export", "--state", whole).stdout, "replay": tagtide("replay", *logs).stdout}
    for run in range(int(RUNS or 10)):
        harm, arguments = damage(copy(whole, folder), rng), [["export"], ["replay", logs[2]]][run % 2]
        result = tagtide(*arguments, "--state", folder, status=None)
        outcomes[right_or_refused(result, expected[arguments[0]], folder, harm)] += 1
    print(dict(outcomes))
    assert outcomes["refused"]


@pytest.mark.parametrize("name", ["MANIFEST-*", "*.log"])
def test_a_log_or_manifest_that_is_cut_anywhere_is_noticed(name, tmp_path):
    """RocksDB itself opens either, without what was cut off."""
    whole, folder = tmp_path / "whole", tmp_path / "state"
    with Store(folder, Settings(), "worker") as store:
        store.write({}, {"early": 1})
    with Store(folder, Settings(), "worker") as store:
        store.write({}, {"late": 1})
        copy(folder, whole)  # As a kill would leave it.
    assert tables_from_folder(copy(whole, folder), Settings())
    (path,) = whole.glob(f"rocksdb/{name}")
    for size in range(0, path.stat().st_size, 1 + path.stat().st_size // 40):
        os.truncate(copy(whole, folder) / "rocksdb" / path.name, size)
        with pytest.raises(TagtideError, match="is damaged"):
            tables_from_folder(folder, Settings())


def test_a_folder_whose_owner_is_misspelt_in_its_integrity_file_stays_that_owners(tmp_path):
    Store(tmp_path, Settings(), "worker").close()
    path = tmp_path / "integrity.json"
    path.write_bytes(path.read_bytes().replace(b"worker", b"wkrker"))
    with pytest.raises(TagtideError, match="belongs to `tagtide worker`"):
        Store(tmp_path, Settings(), "replay")
    Store(tmp_path, Settings(), "worker").close()
