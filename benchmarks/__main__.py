"""The benchmarks of scale, one after the other, each beside its peer. It takes about an hour, and 16 GiB.

Usage: python -m benchmarks
"""

import subprocess
import sys

RUNS = [
    "replay twitter-ego deezer-hu 200000 2100000 growth",
    "ingest",
    "live",
    "scaling",
    "extremes",
    "lookups",
    "streaming",
    "questions",
    "changes",
    "questions growth",
    "commands",
    "commands 0 start",
    "first_demo",
]

for run in RUNS:
    print(f"\n# {run}", flush=True)
    name, *arguments = run.split()
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
