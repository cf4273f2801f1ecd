"""The peers of the worker's ingest. Each keeps one RocksDB row for each edge or tag list, with a changelog.

Usage: python benchmarks/ingest_peers.py faust|quix|bare BROKER PREFIX FOLDER EVENTS. Prints events a second, timed from
the first event to the last.
"""

import asyncio
import os
import signal
import sys
import time

import msgspec

kind, broker, prefix, folder, events = sys.argv[1:]
TOPICS = [f"{prefix}.{name}" for name in ("follows", "interactions", "tags")]
seen, began = 0, 0.0
signal.alarm(60)  # A peer that gets no event ends.


def count():
    global seen, began
    seen += 1
    if seen == 1:
        began = time.perf_counter()
        signal.alarm(0)
    if seen == int(events):
        print("\n", seen / (time.perf_counter() - began), flush=True)
        os._exit(0)


def row_of(event):
    return f"{event['user']} {event.get('target') or event.get('tag', '')} {event['type'][-6:]}"


def textbook_faust():
    import faust

    options = {"broker": f"kafka://{broker}", "store": "rocksdb://", "datadir": folder, "topic_partitions": 8}
    app = faust.App(
        f"{prefix}-faust",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        **options,
    )
    table = app.Table("rows", default=int)

    @app.agent(app.topic(*TOPICS, key_serializer="raw", value_serializer="raw"))
    async def keep(stream):
        async for value in stream:
            event = msgspec.json.decode(value)
            if event["type"] == "retweet":
                table[row_of(event)] += 1
            else:
                table[row_of(event)] = [event.get("tags") or event["type"], event["ts"]]
            count()

    faust.Worker(app, loglevel="error", redirect_stdouts=False, quiet=True).execute_from_commandline()


def quix_streams():
    from quixstreams import Application

    def keep(event, state):
        row = row_of(event)
        before = state.get(row)
        if event["type"] == "retweet":
            state.set(row, (before or 0) + 1)
        elif before is None or before[1] <= event["ts"]:
            state.set(row, [event.get("tags") or event["type"], event["ts"]])
        count()

    options = {"auto_offset_reset": "earliest", "processing_guarantee": "exactly-once", "loglevel": "ERROR"}
    app = Application(broker, consumer_group=f"{prefix}-quix", state_dir=folder, commit_interval=1, **options)
    for topic in TOPICS:
        app.dataframe(app.topic(topic)).update(keep, stateful=True)
    app.run()


async def bare_consumer():
    from aiokafka import AIOKafkaConsumer

    async with AIOKafkaConsumer(*TOPICS, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer:
        while True:
            # Few at a time, or most would be parsed before the first is counted and the clock starts.
            for records in (await consumer.getmany(timeout_ms=1000, max_records=2000)).values():
                for record in records:
                    msgspec.json.decode(record.value)
                    count()


{"faust": textbook_faust, "quix": quix_streams, "bare": lambda: asyncio.run(bare_consumer())}[kind]()
