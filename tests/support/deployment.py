"""Real worker processes on a real broker, and an outside client to look at them with."""

import itertools
import json
import secrets
import signal
import subprocess
import time
import urllib.error
import urllib.request
from collections import Counter

import confluent_kafka
from account_oracle import AccountOracle
from confluent_kafka.admin import AdminClient
from oracle import History, Oracle, assert_same_lists, seconds
from processes import ENVIRONMENT, command, tagtide
from samples import as_lists, write_log

from tools.broker import free_port

BROKER_PROPERTIES = {
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 0,
}
# A prelude with which even a small deployment keeps files of its published lists.
SMALL_FILES = "from tagtide.streams.worker import read_back\nread_back._FEWEST_RECORDS = 3"
TOPIC_OF = {
    **dict.fromkeys(["follow", "unfollow", "block", "unblock"], "follows"),
    **dict.fromkeys(["retweet", "mention", "comment", "post", "feedback"], "interactions"),
}


def eventually(check, seconds=60):
    """Wait until `check` returns something true and raises no AssertionError."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def http(url, headers=None, data=None):
    """The status and the text of an answer; status 0 if nobody listens."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers or {}), timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class WorkerProcess:
    def __init__(self, folder, settings, prelude=None):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        self.log_path = folder.with_name(f"{folder.name}-{secrets.token_hex(2)}.log")
        arguments = command("worker", "--state", folder, "--port", self.url.rpartition(":")[2], settings=settings)
        if prelude:
            arguments[1:3] = ["-c", f"{prelude}\nfrom tagtide.cli import main\nmain()"]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, env=ENVIRONMENT)

    @property
    def log(self):
        return self.log_path.read_text()

    def ready(self):
        deadline = time.monotonic() + 180
        while http(f"{self.url}/readyz")[0] != 200:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.1)
        return self

    def metric(self, name):
        lines = http(f"{self.url}/metrics")[1].splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def refusal(self):
        """The last words of a worker that must end by itself."""
        assert self.process.wait(120) != 0
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]


class Deployment:
    def __init__(self, broker, folder, settings=None):
        self.broker, self.folder = broker, folder
        self.settings = {
            "kafka.brokers": broker.address,
            "kafka.prefix": f"t{secrets.token_hex(4)}",
            "kafka.partitions": 4,
            "kafka.session_timeout": "4s",
            **(settings or {}),
        }
        self.prefix, self.workers = self.settings["kafka.prefix"], []

    def __enter__(self):
        return self

    def __exit__(self, kind, *exception):
        for worker in self.workers:
            worker.kill()
            if kind:
                print(worker.log_path, worker.log[-3000:])

    def start(self, name="state", settings=None, prelude=None):
        self.workers.append(WorkerProcess(self.folder / name, self.settings | (settings or {}), prelude))
        return self.workers[-1]

    def run(self, *arguments, **options):
        return tagtide(*arguments, settings=self.settings, **options)

    def send(self, events):
        """Dated as a replay would date them."""
        times = itertools.accumulate((seconds(event.get("ts") or 0) for event in events), max)
        dated = [{"ts": ts} | event for event, ts in zip(events, times, strict=True)]
        self.run("send", write_log(self.folder / "sent.jsonl", dated))

    def drain(self, seconds=180):
        result = self.run("status", "--wait", seconds, status=None)
        assert result.returncode == 0, (result.stdout, result.stderr, [worker.log[-2000:] for worker in self.workers])

    def lists(self):
        return as_lists(self.run("tail", "--latest").stdout.splitlines())

    def producer(self, **options):
        """confluent-kafka's, whose partitioner is not Java's."""
        quiet = {"bootstrap.servers": self.broker.address, "enable.idempotence": True, "log_level": 0}
        return confluent_kafka.Producer(quiet | options)

    def admin(self):
        return AdminClient({"bootstrap.servers": self.broker.address, "log_level": 0})

    def produce(self, producer, event, keyed=True, **options):
        topic = f"{self.prefix}.{TOPIC_OF.get(event['type'], 'tags')}"
        producer.produce(topic, json.dumps(event), str(event["user"]) if keyed else None, **options)

    def read(self, topic, isolation="read_committed"):
        """All records of one of the deployment's topics."""
        options = {"group.id": "test", "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
        options |= {"bootstrap.servers": self.broker.address, "isolation.level": isolation, "fetch.wait.max.ms": 10}
        consumer, topic = (
            confluent_kafka.Consumer(options | {"auto.offset.reset": "earliest"}),
            f"{self.prefix}.{topic}",
        )
        unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign(
            [confluent_kafka.TopicPartition(topic, n, confluent_kafka.OFFSET_BEGINNING) for n in unfinished]
        )
        records = []
        while unfinished:
            record = consumer.poll(60)
            if record.error():
                unfinished.discard(record.partition())
            else:
                records.append(record)
        consumer.close()
        return records

    def table(self, name):
        latest = {record.key(): record.value() for record in self.read(f"tables.{name}")}
        return [json.loads(value) for value in latest.values() if value is not None]

    def assert_exact(self, events, settings=None, **oracle_options):
        """Once drained, the lists and all the tables are those of a computation from scratch."""
        self.drain()
        oracle = Oracle(events, settings, **oracle_options)
        assert_same_facts(self.run("export").stdout, oracle.history)
        assert_same_lists(self.lists(), oracle.lists(), tolerance=0.050001)
        if (settings or {}).get("accounts.enabled"):
            AccountOracle(events, settings).check(
                self.run("tail", "--latest", "--accounts").stdout.splitlines(), 0.050001
            )
        counts = self.table("tag-counts")
        assert {row["tag"]: row["holders"] for row in counts} == {t: len(users) for t, users in oracle.holders.items()}
        assert all(abs(row["idf"] - oracle.idf[row["tag"]]) <= 1e-3 * row["idf"] for row in counts)
        pairs = {(row["tag"], other): n for row in self.table("cooccurrence") for other, n in row["with"].items()}
        assert pairs == {(tag, other): n for tag in oracle.holders for other, n in oracle.together(tag).items()}


def facts_in(history):
    """All but those of deleted users."""

    def alive(*users):
        return history.deleted.isdisjoint(users)

    return {
        "clock": history.clock,
        "deleted": history.deleted,
        "hidden": history.hidden - history.deleted,
        "follows": {pair for pair in history.follows if alive(*pair)},
        "blocks": {pair for pair in history.blocks if alive(*pair)},
        "mutes": {pair for pair in history.mutes if alive(*pair)},
        "hashtags": {key: n for key, n in history.hashtags.items() if n and alive(key[0])},
        "showings": {
            (user, kind, item, day)
            for (user, kind), seen in history.showings.items()
            for item, day in seen
            if alive(user) and (kind == "tags" or (alive(item) and item != user))
        },
        "counts": Counter({key: n for key, n in history.counts.items() if n and alive(*key[:2])}),
        "totals": {key: total for key, total in history.totals.items() if alive(*key[:2])},
        "tags": {user: held for user, held in history.tags.items() if held and alive(user)},
        "answers": {pair: answer for pair, answer in history.answers.items() if alive(*pair)},
        "active": {user: day for user, day in history.active.items() if alive(user)},
        "declined": {pair for pair in history.declined if alive(*pair)},
        "posts": {user: n for user, n in history.posts.items() if n and alive(user)},
        "dismissed": {user: tags for user, tags in history.dismissed.items() if tags and alive(user)},
    }


def stored_facts(exported):
    return facts_in(History(map(json.loads, exported.splitlines())))


def assert_same_facts(exported, history, clock=True):
    stored = stored_facts(exported)
    for name, expected in facts_in(history).items():
        assert stored[name] == expected or (name == "clock" and not clock), name
