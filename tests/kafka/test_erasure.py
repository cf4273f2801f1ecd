"""After `delete_user`, nothing of the user but a marker is left, within the deadline."""

import json
import random
import shutil
import time
from contextlib import suppress

import rocksdict
from deployment import SMALL_FILES, eventually
from samples import START, random_events

DEADLINE = 48
SECRETS = [b"origami-in-secret", b"lockpicking-in-secret"]
OWN_TOPICS = ["recommendations.tags", "recommendations.accounts", "forwarded", "rejected", "status"]
OWN_TOPICS += [f"tables.{name}" for name in ("edges", "profiles", "checkpoints", "ids", "tag-counts", "cooccurrence")]


def in_topics(deployment):
    return [
        (topic, record.key() or b"", record.value() or b"")
        for topic in OWN_TOPICS
        for record in deployment.read(topic, isolation="read_uncommitted")
    ]


def in_files(folder, scratch):
    """The bytes of every file, and each table file's records too, since those are compressed."""
    shutil.copytree(folder, scratch)
    found = [("file", b"", path.read_bytes()) for path in scratch.rglob("*") if path.is_file()]
    db = rocksdict.Rdict(str(scratch / "rocksdb"), rocksdict.Options(raw_mode=True))
    live = [("live", key, value) for key, value in db.items()]
    db.close()
    return found, live


def traces(records):
    return [
        (place, key) for place, key, value in records if any(word in key + value for word in [*SECRETS, b"forget-me"])
    ]


def test_erasure_then_recovery_from_compacted_changelogs(deployment, tmp_path):
    deployment.settings["privacy.erase_within"] = f"{DEADLINE}s"
    deployment.settings["accounts.enabled"] = True
    events = random_events(random.Random(5), 1500, users=60, distinct_times=True)
    events.append({"type": "tags", "user": "forget-me", "tags": [*map(bytes.decode, SECRETS), "jazz"], "ts": START})
    for other in range(20):
        events.append({"type": "follow", "user": other, "target": "forget-me", "ts": START})
        events.append({"type": "retweet", "user": "forget-me", "target": other, "ts": START, "id": other})
    worker = deployment.start(prelude=SMALL_FILES).ready()
    producer = deployment.producer()
    for event in events:
        deployment.produce(producer, event)
    deployment.produce(producer, {"type": "tag_add", "user": "forget-me", "tags": SECRETS[0].decode()})
    producer.flush(30)
    deployment.drain()
    before = {place for place, _ in traces(in_topics(deployment))}
    assert before >= {
        "recommendations.tags",
        "recommendations.accounts",
        "forwarded",
        "rejected",
        "tables.edges",
        "tables.cooccurrence",
    }
    held = deployment.run("export", "forget-me").stdout
    assert "origami" in held and '"type":"follow","user":"0","target":"forget-me"' in held

    def audit():
        return [json.loads(line) for line in deployment.run("export", "forget-me", "--audit").stdout.splitlines()]

    assert {"follow", "retweets", "tag"} <= {fact["kind"] for fact in audit()}

    def in_published_files():
        with suppress(FileNotFoundError):
            return any(b"forget-me" in path.read_bytes() for path in worker.folder.glob("published/*"))

    eventually(in_published_files)
    events.append({"type": "delete_user", "user": "forget-me", "ts": START})
    deployment.send(events[-1:])
    deadline = time.monotonic() + DEADLINE
    deployment.assert_exact(events)
    assert [json.loads(line)["type"] for line in deployment.run("export", "forget-me").stdout.splitlines()] == [
        "delete_user"
    ]
    time.sleep(max(0, deadline - time.monotonic()))
    worker.kill()
    assert not in_published_files()
    assert [fact["kind"] for fact in audit()] == ["deleted"]
    assert traces(in_topics(deployment)) == [("tables.profiles", b"0:forget-me")]
    files, live = in_files(worker.folder, tmp_path / "copy")
    assert traces(live) == [("live", b"profiles/0:forget-me")]
    assert not any(secret[:12] in content for _, _, content in files for secret in SECRETS)

    late = [{"type": "follow", "user": "1", "target": "forget-me", "ts": START + 1}]
    deployment.send(late)
    deployment.start("from-the-changelogs")
    deployment.assert_exact(events + late)
