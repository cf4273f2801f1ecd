"""A worker at scale: recovery, memory, freshness under load, and a restart.

Usage: python -m benchmarks.live [--users N] [--seconds S] [--rates R ...] [--hold R] [--accounts] [--no-script]. The
load, the consumer and the broker share the machine with it. `--hold` adds ten minutes at that rate, without look-ups.
"""

import argparse
import gc
import random
import time
from threading import Event, Thread

import numpy as np
import psutil

from benchmarks.freshness import Traffic, percentiles
from benchmarks.loading import load_engine
from benchmarks.memory import in_words
from benchmarks.replay import SCRIPT
from benchmarks.seeding import add_history, seed
from benchmarks.stage import (
    SEED,
    as_lists,
    assert_same_lists,
    deployed,
    generated,
    measure,
    scratch,
    wait_until_ready,
)
from benchmarks.staleness import Published, Watcher
from tagtide import Settings


def say(text):
    print(text, flush=True)


def timed_start(deployment, what):
    began = time.perf_counter()
    worker = wait_until_ready(deployment.start())
    say(f"ready {what}: {time.perf_counter() - began:.1f} s")
    return worker


def timed_drain(deployment, what):
    began = time.perf_counter()
    deployment.drain(3000)
    say(f"drained {what}: {time.perf_counter() - began:.1f} s")


def memory(worker):
    return f"memory {in_words(worker.process.pid)}"


def waits(seconds):
    finished = [each for each in seconds if np.isfinite(each)]
    return f"{percentiles(finished, 's')}, {len(seconds) - len(finished)} unfinished"


def phase(traffic, worker, name, rate, seconds, first=None, probed=False):
    """The probes begin once the backlog has levelled off, and the load goes on until they can all be answered."""
    processes = [psutil.Process(pid) for pid in (worker.process.pid, traffic.deployment.broker.pid)]
    before, refreshes = [sum(each.cpu_times()[:2]) for each in processes], worker.metric("tagtide_refreshes_total")
    probing = range(seconds // 3, seconds // 3 + min(20, seconds // 3) * probed)
    watcher, backlogs, ended = Watcher(traffic, traffic.published, worker.url) if probed else None, [], Event()

    def sample_backlog():
        while not ended.wait(1):
            backlogs.append(worker.metric("tagtide_backlog_users") + worker.metric("tagtide_lag_events"))

    Thread(target=sample_backlog).start()
    own, unanswered, far, records = traffic.run(rate, seconds, probing, first, watcher)
    ended.set()
    cpu = [sum(process.cpu_times()[:2]) - earlier for process, earlier in zip(processes, before, strict=True)]
    refreshes = worker.metric("tagtide_refreshes_total") - refreshes
    say(f"{name}: own list {percentiles(own)}, {unanswered} unanswered")
    say(f"  a rare tag, to the last list within two hops: {waits(far)}")
    for kind in traffic.published.records if watcher else ():
        say(f"  any event, to the followers' last list of {kind}: {waits(watcher.slowest(kind))}")
        say(f"  stale lists of {kind}: {watcher.stale_share(kind):.2%} of {len(watcher.samples[kind])}")
    fifths = ", ".join(f"{np.median(part):,.0f}" for part in np.array_split(backlogs, 5))
    say(f"  {records:.1f} records and {refreshes / (rate * seconds):.0f} refreshes an event; median backlogs {fifths}")
    say(f"  CPU s in {seconds} s: worker {cpu[0]:.0f}, broker {cpu[1]:.0f}; {memory(worker)}")


def script_loop(log):
    """The p99 of a script that is rerun in a loop: an event waits for the run in progress, and then for a whole one."""
    with scratch() as folder:
        seconds, peak, _ = measure([*SCRIPT, log, folder / "lists"])
    say(f"the batch script: {seconds:.1f} s and {peak:,.0f} MiB, so p99 {1.99 * seconds:.1f} s in a loop")


def check(traffic):
    """A sample of the published lists against an engine that took the same events in a few batches."""
    sample = random.Random(0).sample(traffic.names[1 : traffic.users].tolist(), 2000)
    published = Published(traffic.deployment, ["tags"])
    expected = as_lists(traffic.engine._core.recommender("tags").record(user) for user in sample)
    found = {user: entries for user in sample if (entries := published.entries("tags", user))}
    assert_same_lists(found, expected, 0.050001)
    say(f"{len(found)} sampled lists are exact")


def main(users=2_100_000, seconds=120, rates=(200, 2000), hold=0, accounts=False, script=True):
    log = [str(generated(users))]
    if script:
        script_loop(log[0])
    engine = load_engine(log, Settings())
    add_history(engine._core.tables, SEED)
    with deployed({"accounts.enabled": str(accounts).lower()}) as deployment:
        seed(deployment, engine._core.tables)
        traffic = Traffic(engine, deployment, SEED)
        gc.disable()  # With millions of events planned, a collection would hold up the load.
        worker = timed_start(deployment, "from the changelogs")
        timed_drain(deployment, "with every list and tag table written")
        say(memory(worker))
        worker.kill()
        worker = timed_start(deployment, "from its folder, after a kill")
        timed_drain(deployment, "after the restart")
        say(f"republished {worker.metric('tagtide_published_lists_total'):.0f}; {memory(worker)}")
        traffic.follow_lists(["tags", "accounts"][: 1 + accounts])
        say(f"an idle round trip through the broker: {traffic.idle_round_trip()}")
        for rate in rates:
            phase(traffic, worker, f"{rate:,} events/s", rate, seconds if rate > 200 else 36, probed=True)
        if hold:
            traffic.linger(25)
            phase(traffic, worker, f"{hold:,} events/s for ten minutes", hold, 600)
            traffic.linger(2)
        star = engine._core.tables.users.texts[np.argmax(traffic.network.followers.size)]
        change = {"type": "tags", "user": star, "tags": ["t7", "t700"]}
        phase(traffic, worker, "2,000 events/s, after the most-followed changes tags", 2000, 20, first=change)
        timed_drain(deployment, "after the load")
        check(traffic)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("--users", type=int)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--rates", type=int, nargs="+")
    parser.add_argument("--hold", type=int)
    parser.add_argument("--accounts", action="store_true")
    parser.add_argument("--no-script", dest="script", action="store_false")
    main(**vars(parser.parse_args()))
