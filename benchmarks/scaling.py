"""Two workers against one, each pinned to a core, on a sweep of every list after a change of the deny file.

Usage: python -m benchmarks.scaling [USERS]
"""

import os
import sys
import time

import psutil

from benchmarks.seeding import seed
from benchmarks.stage import deployed, eventually, generated, wait_until_ready
from tagtide import Settings
from tagtide.cli.loading import engine_from_logs
from tagtide.cli.terminal import Reading


def sweep(tables, count):
    """Seconds from denying a common tag until every user has been refreshed, and the broker's CPU seconds."""
    with deployed() as deployment:
        seed(deployment, tables)
        (deny := deployment.folder / "deny").write_text("nothing\n")
        cores = sorted(os.sched_getaffinity(0))
        pins = [f"import os; os.sched_setaffinity(0, [{core}])" for core in cores[:count]]
        workers = [wait_until_ready(deployment.start(f"w{n}", {"tags.deny": deny}, pin)) for n, pin in enumerate(pins)]
        eventually(lambda: all(worker.metric("tagtide_partitions") == 8 // count for worker in workers), 300)
        deployment.drain(1800)
        broker, runs = psutil.Process(deployment.broker.pid), []
        for tag in ("t20", "t21"):
            logged = [worker.log.count("deny and allow") for worker in workers]
            deny.write_text(f"{tag}\n")
            while any(
                worker.log.count("deny and allow") == before for worker, before in zip(workers, logged, strict=True)
            ):
                time.sleep(0.02)
            began, cpu = time.perf_counter(), sum(broker.cpu_times()[:2])
            time.sleep(0.5)
            while any(worker.metric("tagtide_sweeping") for worker in workers):
                time.sleep(0.1)
            runs.append((time.perf_counter() - began, sum(broker.cpu_times()[:2]) - cpu))
            deployment.drain(1800)
        return min(runs)


if __name__ == "__main__":
    log = [str(generated(int(sys.argv[1]) if sys.argv[1:] else 500_000))]
    tables = engine_from_logs(log, Settings(), Reading(log)).tables
    (one, one_cpu), (two, two_cpu) = sweep(tables, 1), sweep(tables, 2)
    print(f"one worker {one:.2f} s (broker {one_cpu:.1f} CPU s), two {two:.2f} s ({two_cpu:.1f}): {one / two:.2f}x")
