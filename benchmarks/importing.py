"""The importers: tables against a bare `csv` and msgspec loop, and Bluesky's messages a second.

Usage: python -m benchmarks.importing [ROWS]. Bluesky's messages are the real sample's, repeated under new names.
"""

import json
import os
import random
import sys
from datetime import datetime
from pathlib import Path

from benchmarks.stage import SEED, command, measure, scratch

BARE = """
import csv, sys, msgspec
encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
rows = csv.reader(open(sys.argv[1], newline=""))
_, second, *third = next(rows)
if third:
    for user, other, extra in rows:
        write(encode({"type": "x", "user": user, second: other, third[0]: extra}) + b"\\n")
else:
    for user, other in rows:
        write(encode({"type": "x", "user": user, second: other}) + b"\\n")
"""


def tables(folder, rows):
    rng = random.Random(SEED)

    def date():
        return f",{datetime.fromtimestamp(rng.randrange(1_600_000_000, 1_700_000_000))}"

    for kind, header, more in [
        ("follows", "user,target", str),
        ("follows", "user,target,ts", date),
        ("tags", "user,tag", str),
        ("interactions", "user,target,count", lambda: f",{rng.randint(1, 9)}"),
    ]:
        lines = (f"u{rng.randrange(rows // 30)},u{rng.randrange(rows // 30)}{more()}\n" for _ in range(rows))
        (table := folder / "table.csv").write_text(f"{header}\n" + "".join(lines))
        runs = [
            (measure(command("import", kind, table)), measure([sys.executable, "-c", BARE, table])) for _ in range(2)
        ]
        (seconds, memory, _), (bare, _, _) = map(min, zip(*runs, strict=True))
        print(
            f"{rows:,} rows of {header}: {seconds:.2f} s, {memory:.0f} MiB; {bare / seconds:.2f}x the bare loop's speed"
        )


def bluesky(folder, count):
    sample = Path(os.environ["TEST_DATA"], "bluesky", "jetstream_v1_window.jsonl").read_text().splitlines(True)
    # A server sends only the collections that were asked for, and likes are the cheapest to pass over.
    sample = [line for line in sample if json.loads(line).get("commit", {}).get("collection") != "app.bsky.feed.like"]
    with (folder / "jetstream").open("w") as file:
        for number in range(count):
            file.write(sample[number % len(sample)].replace("did:plc:", f"did:plc:{number // len(sample)}"))
    seconds, memory, _ = measure(
        command("import", "bluesky", folder / "jetstream", "--state", folder / f"state{count}")
    )
    print(f"{count:,} messages of Bluesky: {count / seconds:,.0f} a second, {memory:.0f} MiB")


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
    with scratch() as folder:
        for rows in (most // 10, most):
            tables(folder, rows)
            bluesky(folder, rows // 4)
