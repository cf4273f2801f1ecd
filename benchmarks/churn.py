"""Whether memory and disk level off under churn over a fixed population, with every clock sped up.

Usage: python -m benchmarks.churn [MINUTES]. A day passes every 10 s; each `tags` event brings tags never seen before,
and each event has a new id.
"""

import random
import sys
import time

from benchmarks.stage import FAST_CLEANING, MIB, deployed, size_of

USERS, RATE, DAY_SECONDS = 3000, 300, 10
SETTINGS = {"weights.half_life_days": 0.5, "events.duplicate_window": "30s", "privacy.erase_within": "160s"}
SETTINGS["state.cache_mb"] = 16  # The default takes longer than the run to fill.
SETTINGS["kafka.partitions"] = 2


def event(rng, number, ts):
    user, roll = rng.randrange(USERS), rng.random()
    if roll < 0.1:
        fields = {"type": "tags", "tags": [f"t{rng.randrange(200)}", f"new{number}", f"fresh {number // 50}"]}
    else:
        kind = "retweet" if roll < 0.6 else "follow" if roll < 0.9 else "unfollow"
        fields = {"type": kind, "target": (user + rng.randint(1, 4) ** 3) % USERS}
    return {"user": user, "id": number, "ts": ts, **fields}


def main(minutes=20):
    rng, sent = random.Random(0), 0
    with deployed(SETTINGS, FAST_CLEANING) as deployment:
        worker, producer, began = deployment.start().ready(), deployment.producer(), time.monotonic()
        print("minute   events  memory MiB  folder MiB  topics MiB")
        for minute in range(1, minutes + 1):
            while (elapsed := time.monotonic() - began) < 60 * minute:
                while sent < RATE * elapsed:
                    deployment.produce(producer, event(rng, sent, 1.6e9 + elapsed / DAY_SECONDS * 86_400))
                    sent += 1
                producer.poll(0)
                time.sleep(0.2)
            own = (p for p in deployment.folder.glob("data/*/*.log") if p.parent.name.count(".") > 1)
            memory, folder = worker.metric("process_resident_memory_bytes") / MIB, size_of(worker.folder.rglob("*"))
            print(f"{minute:6} {sent:8} {memory:11.0f} {folder:11.1f} {size_of(own):11.1f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
