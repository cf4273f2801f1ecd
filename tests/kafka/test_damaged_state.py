"""A damaged state folder gives the right result or a refusal, and a worker rebuilds it."""

import random
from collections import Counter

from damage import RUNS, SEED, copy, damage, right_or_refused
from deployment import SMALL_FILES, eventually
from processes import tagtide
from samples import random_events


def flip_a_byte_of_the_edges(folder):
    (folder / "snapshot.bin").unlink(missing_ok=True)  # With it, a start reads no edge from RocksDB.
    path = max(folder.rglob("*.sst"), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[content.index(b"edges/") + 5000] ^= 0xFF
    path.write_bytes(content)


def test_random_damage_to_the_folder_of_a_worker(deployment, tmp_path):
    rng, runs, outcomes = random.Random(SEED), int(RUNS or 1), Counter()
    events = random_events(rng, 3000 + 100 * runs, users=150, distinct_times=True)
    events = [event for event in events if event["type"] != "delete_user"]
    worker, sent = deployment.start(prelude=SMALL_FILES), len(events) - 100 * runs
    deployment.send(events[:sent])
    deployment.drain()
    for run in range(runs):
        rng.choice([worker.stop, worker.stop, worker.stop, worker.kill])()
        facts = tagtide("export", "--state", copy(worker.folder, tmp_path / "copy")).stdout
        if run == 0:
            copy(tmp_path / "copy", worker.folder)
            harm = flip_a_byte_of_the_edges(worker.folder)
        else:
            harm = damage(worker.folder, rng)
        result = tagtide("export", "--state", copy(worker.folder, tmp_path / "copy"), status=None)
        outcomes[right_or_refused(result, facts, tmp_path / "copy", harm)] += 1

        worker = deployment.start(prelude=SMALL_FILES)
        deployment.send(events[sent : (sent := sent + 100)])
        deployment.assert_exact(events[:sent])
        outcomes["rebuilt"] += "is damaged" in worker.log
    print(dict(outcomes))
    assert outcomes["rebuilt"]


def test_a_damaged_folder_is_kept_while_it_may_be_the_last_copy(deployment):
    worker = deployment.start()
    deployment.send(random_events(random.Random(0), 500))
    deployment.drain()
    worker.stop()
    (worker.folder / "rocksdb/CURRENT").unlink()
    files = {path: path.read_bytes() for path in worker.folder.glob("rocksdb/*[0-9].[ls]*")}
    admin, topic = deployment.admin(), f"{deployment.prefix}.tables.edges"
    admin.delete_topics([topic])[topic].result(30)
    eventually(lambda: topic not in admin.list_topics().topics)
    assert "has been left as it is" in deployment.start().refusal()
    assert files and all(path.read_bytes() == content for path, content in files.items())
