"""No event is lost or counted twice, whatever happens to the workers or the broker.

FAULTS and FAULT_SEED in the environment make the random test longer, or another.
"""

import json
import os
import random
import shutil
import signal
import struct
import threading
import time
from contextlib import contextmanager
from functools import partial
from hashlib import blake2b

import msgspec
import pytest
from account_oracle import AccountOracle
from aiokafka import TopicPartition
from deployment import SMALL_FILES, Deployment, eventually, facts_in, http, stored_facts
from engines import engine_with
from msgspec import msgpack
from oracle import History
from processes import tagtide
from samples import DAY, START, WORKED_EXAMPLE, random_events, returns, write_log

from tagtide import load_settings
from tagtide.streams.connection import KAFKA_ERRORS, connected, new_producer
from tagtide.streams.producer import ProduceBatch, transact
from tagtide.streams.worker.takeover import fence

FAULTS = ["kill", "freeze", "wipe", "broker", "join or leave"]
SESSION_TIMEOUT = 4
ACCOUNTS = {"accounts.enabled": True}

WITHOUT_FENCING = """
import asyncio
from tagtide.streams.worker import takeover
takeover.fence = lambda *_: asyncio.sleep(0)
"""
# As Faust would have it: a new owner goes on from the group's offsets, which are committed apart from the tables.
WITHOUT_THE_CHECKPOINT = """
from tagtide.streams.worker import takeover
check = takeover.starting_points
def from_an_earlier_commit(probe, wanted, settings):
    wanted.update({partition: max(0, offset - 20) for partition, offset in wanted.items()})
    return check(probe, wanted, settings)
takeover.starting_points = from_an_earlier_commit
"""


@contextmanager
def load(deployment, seed, rate, most, accounts=False):
    """Send events from a thread until the block ends. Yields the list of those sent."""
    rng, sent, done = random.Random(seed), [], threading.Event()
    events = random_events(rng, most, users=max(200, most // 150), distinct_times=True, accounts=accounts)
    events = [event for event in events if event["type"] != "delete_user" or rng.random() < 0.1]
    # In the order of time, so that users' days of activity move on throughout.
    events.sort(key=lambda event: event["ts"] + rng.uniform(0, DAY))
    failures = []
    producer = deployment.producer(**{"linger.ms": 1, "on_delivery": lambda error, _: error and failures.append(error)})

    def send():
        began = time.monotonic()
        for event in events:
            if done.wait(began + len(sent) / rate - time.monotonic()):
                return
            deployment.produce(producer, event, keyed=rng.random() < 0.9)
            producer.poll(0)
            sent.append(event)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
        assert (producer.flush(120), failures) == (0, [])
    assert len(sent) < len(events), "the load ended before the faults did"


def inflict(fault, deployment, workers, rng):
    name = rng.choice(sorted(workers))
    if fault in ("kill", "wipe"):
        workers[name].kill()
        if fault == "wipe":
            shutil.rmtree(workers[name].folder, ignore_errors=True)
        workers[name] = deployment.start(name, prelude=SMALL_FILES)
    elif fault == "freeze":
        workers[name].process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT + rng.uniform(1, 5))
        workers[name].process.send_signal(signal.SIGCONT)
    elif fault == "broker":
        for worker in workers.values():
            worker.ready()  # One that finds no broker when it starts says so and exits.
        deployment.broker.stop()
        deployment.broker.start()
    elif len(workers) == 3:
        workers.pop(name).ready().stop()
    else:
        name = min({"a", "b", "c"} - workers.keys())
        workers[name] = deployment.start(name, prelude=SMALL_FILES)


def test_random_faults_under_load(start_broker, tmp_path):
    count, seed = int(os.environ.get("FAULTS", 5)), int(os.environ.get("FAULT_SEED", 0))
    rng = random.Random(seed)
    faults = rng.sample(FAULTS * -(-count // len(FAULTS)), count)
    with Deployment(start_broker(), tmp_path, ACCOUNTS) as deployment:
        workers = {name: deployment.start(name, prelude=SMALL_FILES).ready() for name in "ab"}
        deployment.send(returned := returns(rng, range(10), days=10))
        deployment.drain()
        with load(deployment, seed, rate=200, most=8000 * count, accounts=True) as sent:
            for fault in faults:
                # Mostly on a deployment at work, and sometimes in the middle of its recovery from the last fault.
                if rng.random() < 0.7:
                    for worker in workers.values():
                        worker.ready()
                time.sleep(rng.uniform(0.2, 2))
                assert all(worker.process.poll() is None for worker in workers.values())
                inflict(fault, deployment, workers, rng)
        for worker in workers.values():
            worker.ready()
        facts = assert_all_tables(deployment, returned + sent)
        acceptance = engine_with(returned + sent, ACCOUNTS).acceptance()
        assert all(each.shown for each in acceptance.totals) and len(acceptance.totals) == 2
        for worker in workers.values():
            eventually(partial(assert_acceptance, worker, acceptance))
        for worker in workers.values():
            worker.stop()
            assert tagtide("export", "--state", worker.folder).stdout == facts
        print(f"{count} faults, {len(sent)} events")


def assert_acceptance(worker, expected):
    assert http(f"{worker.url}/v1/acceptance") == (200, msgspec.json.encode(expected).decode())
    return True


def assert_all_tables(deployment, events):
    """The six tables, and both kinds of list. Returns the facts."""
    deployment.assert_exact(events)
    log = write_log(deployment.folder / "all.jsonl", events)
    published = deployment.run("tail", "--latest", "--accounts").stdout.splitlines()
    assert published
    AccountOracle(events).check(published, 0.050001)
    facts = tagtide("export", "--log", log).stdout
    assert deployment.run("export").stdout == facts

    stored = (record.value()[1:] for record in deployment.read("tables.ids"))
    ids = [entry for value in stored for entry in struct.iter_unpack("<16sd", value)]
    named = {(str(e["user"]), e["type"], e["id"]): e["ts"] for e in events if "id" in e}
    assert sorted(ids) == sorted((blake2b(msgpack.encode(n), digest_size=16).digest(), ts) for n, ts in named.items())

    checkpoints = {int(record.key()): json.loads(record.value()) for record in deployment.read("tables.checkpoints")}
    assert max(checkpoint["clock"] for checkpoint in checkpoints.values()) == max(event["ts"] for event in events)
    for source in ("follows", "interactions", "tags"):
        ends = {record.partition(): record.offset() + 1 for record in deployment.read(source)}
        assert {n: c["offsets"][source] for n, c in checkpoints.items() if c["offsets"][source]} == ends
    return facts


def failing(marker, then):
    """A prelude: the first transaction whose records hold `marker` is sent, but never committed."""
    return f"""
import os
from aiokafka.errors import KafkaError
from tagtide.streams import producer as writing
produce, failed = writing.produce, []
async def produce_then_fail(producer, batches):
    ends = await produce(producer, batches)
    if not failed and any({marker!r} in (value or b"") for batch in batches.values() for _, value in batch.records):
        failed.append(True)
        {then}
    return ends
writing.produce = produce_then_fail
"""


def test_a_failed_transaction_leaves_nothing_behind_in_memory(deployment):
    deployment.settings |= ACCOUNTS
    events = random_events(random.Random(7), 1500, users=150, distinct_times=True, accounts=True)
    events.append({"type": "tag_add", "user": "one", "tag": "fails once", "ts": START})
    deployment.send(events)
    worker = deployment.start(prelude=failing(b"fails once", "raise KafkaError"))
    assert_all_tables(deployment, events)
    assert worker.metric("tagtide_partition_failures_total") == 1


@pytest.mark.parametrize(
    ("topic", "change", "marker", "undoing"),
    [
        (
            "recommendations.tags",
            {"type": "follow", "user": "f", "target": "b"},
            b'{"user":"f","tags":[{"tag":"jazz","label":"jazz","score":0.8',
            {"type": "unfollow", "user": "f", "target": "b"},
        ),
        (
            "tables.tag-counts",
            {"type": "tag_add", "user": "b", "tag": "fleeting"},
            b'"label":"fleeting","parts"',
            {"type": "tags", "user": "b", "tags": ["jazz", "piano"]},
        ),
    ],
    ids=["lists", "tag counts"],
)
def test_a_consumer_of_uncommitted_records_ends_with_the_right_ones(deployment, topic, change, marker, undoing):
    def newest(isolation):
        records = {record.key(): record.value() for record in deployment.read(topic, isolation)}
        return {key: value for key, value in records.items() if value}

    deployment.settings |= (ltpa := {"tags.ranker": "ltpa"})  # The marker has its score.
    worker = deployment.start(prelude=failing(marker, "os._exit(1)"))
    deployment.send(WORKED_EXAMPLE)
    deployment.drain()
    deployment.send([change])
    worker.process.wait(60)
    assert newest("read_uncommitted") != newest("read_committed")

    deployment.send([undoing])
    deployment.start()
    deployment.assert_exact([*WORKED_EXAMPLE, change, undoing], ltpa)
    assert newest("read_uncommitted") == newest("read_committed")


async def test_a_producer_that_has_been_fenced_fails_like_any_other_request(deployment):
    deployment.send([])
    kafka, partition = load_settings(deployment.settings).kafka, TopicPartition(f"{deployment.prefix}.tags", 0)
    async with connected(new_producer(kafka, transactional_id=deployment.prefix)) as producer:
        await fence(deployment.prefix, kafka)
        for _ in range(3):
            with pytest.raises(KAFKA_ERRORS):
                await transact(producer, {partition: ProduceBatch([(None, os.urandom(400_000))] * 8)})


def freeze_one_until_the_other_has_gone_on(deployment, prelude):
    first, second = (deployment.start(name, prelude=prelude).ready() for name in "ab")
    eventually(lambda: first.metric("tagtide_partitions") == second.metric("tagtide_partitions") == 2)
    with load(deployment, 0, rate=1500, most=120_000) as sent:
        time.sleep(2)
        first.process.send_signal(signal.SIGSTOP)
        eventually(lambda: second.metric("tagtide_partitions") == 4)
        time.sleep(1)
    time.sleep(1)
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: first.metric("tagtide_partitions") == second.metric("tagtide_partitions") == 2)
    return sent


def test_a_worker_that_wakes_up_overwrites_nothing(deployment):
    deployment.assert_exact(freeze_one_until_the_other_has_gone_on(deployment, prelude=None))


def test_without_fencing_it_does(broker, tmp_path):
    # The damage needs the worker to be frozen between a fetch and its commit, which is usual but not certain.
    for attempt in range(5):
        (tmp_path / str(attempt)).mkdir()
        with Deployment(broker, tmp_path / str(attempt)) as deployment:
            sent = freeze_one_until_the_other_has_gone_on(deployment, WITHOUT_FENCING)
            deployment.drain()
            if stored_facts(deployment.run("export").stdout) != facts_in(History(sent)):
                return
    pytest.fail("the check passed every time without fencing")


def test_without_the_checkpoint_redelivered_events_count_twice(deployment):
    events = random_events(random.Random(0), 1000, users=100)
    worker = deployment.start()
    deployment.send(events)
    deployment.assert_exact(events)
    worker.stop()
    deployment.start(prelude=WITHOUT_THE_CHECKPOINT).ready()
    eventually(lambda: deployment.workers[-1].metric("tagtide_events_total") > 0)
    with pytest.raises(AssertionError, match=r"^(counts|hashtags)"):
        deployment.assert_exact(events)


def test_a_broker_that_stays_away_ends_the_worker_with_the_cause(start_broker, tmp_path):
    with Deployment(start_broker(), tmp_path, {"kafka.give_up_after": "1s"}) as deployment:
        worker = deployment.start().ready()
        deployment.broker.stop()
        assert "tagtide: gave up" in worker.refusal()
