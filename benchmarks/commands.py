"""Start-up, the first compile, and each command at one size and at ten times that.

Usage: python -m benchmarks.commands [USERS]
"""

import json
import sys

from benchmarks.knowledge_speed import write_dump
from benchmarks.stage import ENVIRONMENT, command, deployed, generated, measure, scratch

# The last 1,000 events of a log, each followed by a look at its user's list.
ONE_AT_A_TIME = """
import json, sys, time
from tagtide import Engine
engine, events = Engine(), list(map(json.loads, open(sys.argv[1])))
engine.apply(events[:-1000])
engine.tags("u1")
began = time.perf_counter()
for event in events[-1000:]:
    engine.apply(event)
    engine.tags(event["user"])
print(time.perf_counter() - began)
"""


def edge_list(log, path):
    follows = (event for event in map(json.loads, log.read_bytes().splitlines()) if event["type"] == "follow")
    path.write_text("follower,followee\n" + "".join(f"{event['user']},{event['target']}\n" for event in follows))
    return path


def seconds(*arguments, settings=None, runs=1):
    return min(measure(command(*arguments, settings=settings))[0] for _ in range(runs))


def start_up(folder):
    (tiny := folder / "tiny").write_text(
        '{"type":"follow","user":"a","target":"b"}\n{"type":"tags","user":"b","tags":["x"]}'
    )
    ENVIRONMENT["NUMBA_CACHE_DIR"] = str(folder / "empty")
    print(
        f"first replay, with the compile: {seconds('replay', tiny):.1f} s; then {seconds('replay', tiny, runs=5):.2f} s"
    )
    del ENVIRONMENT["NUMBA_CACHE_DIR"]
    print(f"--help: {seconds('--help', runs=5):.2f} s")


def without_a_broker(folder, users):
    log, dump = generated(users), folder / "dump.xml.bz2"
    write_dump(dump, articles=users)
    return {
        "generate": seconds("generate", "--users", users),
        "replay --accounts": seconds("replay", log, "--accounts"),
        "replay --state": seconds("replay", log, "--state", folder / f"state{users}"),
        "export": seconds("export", "--state", folder / f"state{users}"),
        "explain": seconds("explain", "u1", "--log", log),
        "evaluate": seconds("evaluate", log),
        "study": seconds("study", log),
        "tune": seconds("tune", log, "--out", folder / f"tuned{users}"),
        "evaluate --accounts": seconds("evaluate", log, "--accounts"),
        "import follows": seconds("import", "follows", edge_list(log, folder / "follows.csv")),
        "knowledge build": seconds("knowledge", "build", dump, "--out", folder / f"graph{users}"),
        "Engine.apply and tags, an event at a time": float(measure([sys.executable, "-c", ONE_AT_A_TIME, log])[2]),
    }


def through_kafka(users):
    with deployed() as deployment:
        deployment.start().ready()
        times = {"send": seconds("send", generated(users), settings=deployment.settings)}
        times["status --wait"] = seconds("status", "--wait", 3600, settings=deployment.settings)
        return times | {"tail --latest": seconds("tail", "--latest", settings=deployment.settings)}


if __name__ == "__main__":
    small = int(sys.argv[1]) if sys.argv[1:] else 2000
    with scratch() as folder:
        start_up(folder)
        without_a_broker(folder, 500)  # Compiles the kernels.
        rows = [without_a_broker(folder, users) | through_kafka(users) for users in (small, 10 * small)]
    for name in rows[0]:
        print(f"{name}: {rows[0][name]:.2f} s at {small:,} users, {rows[1][name]:.2f} s at {10 * small:,}")
