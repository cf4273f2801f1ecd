"""Start-up, the first compile, and each command at one size and at ten times that.

Usage: python -m benchmarks.commands [USERS]
"""

import sys

from benchmarks.stage import ENVIRONMENT, command, deployed, generated, measure, scratch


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
    log = generated(users)
    return {
        "generate": seconds("generate", "--users", users),
        "replay --accounts": seconds("replay", log, "--accounts"),
        "replay --state": seconds("replay", log, "--state", folder / f"state{users}"),
        "export": seconds("export", "--state", folder / f"state{users}"),
        "explain": seconds("explain", "u1", "--log", log),
        "evaluate": seconds("evaluate", log),
        "study": seconds("study", log),
    }


def through_kafka(users):
    with deployed() as deployment:
        deployment.start().ready()
        times = {"send": seconds("send", generated(users), settings=deployment.settings)}
        times["status --wait"] = seconds("status", "--wait", 3600, settings=deployment.settings)
        return times | {"tail --latest": seconds("tail", "--latest", settings=deployment.settings)}


if __name__ == "__main__":
    small = int(sys.argv[1]) if sys.argv[1:] else 3000
    with scratch() as folder:
        start_up(folder)
        without_a_broker(folder, 500)  # Compiles the kernels.
        rows = [without_a_broker(folder, users) | through_kafka(users) for users in (small, 10 * small)]
    for name in rows[0]:
        print(f"{name}: {rows[0][name]:.1f} s at {small:,} users, {rows[1][name]:.1f} s at {10 * small:,}")
