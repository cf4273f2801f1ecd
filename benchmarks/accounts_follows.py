"""Hidden follows found by the account rankers, by Adamic-Adar and by ALS from `implicit`.

    python -m benchmarks.accounts_follows [LOG_NAME]

It hides a tenth of the follows itself, runs `tune --accounts` as a command on the rest, and scores each top 10.
"""

import gzip
import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix, diags
from threadpoolctl import threadpool_limits

from benchmarks.rankers import tagtide
from tagtide import Engine, load_settings

K, USERS = 10, 3000


def best(scores: np.ndarray, follows: csr_matrix, user: int) -> list[int]:
    scores[follows[user].indices], scores[user] = -np.inf, -np.inf
    return list(np.argpartition(-scores, K)[:K].tolist())


def peers(follows: csr_matrix, users: list[int]) -> dict[str, list[list[int]]]:
    followers, either = np.asarray(follows.sum(axis=0)).ravel(), (follows + follows.T).sign()
    degrees = followers + np.asarray(follows.sum(axis=1)).ravel()
    directed = diags(1 / np.log(2 + degrees)) @ follows
    undirected = diags(1 / np.log(np.maximum(2, np.asarray(either.sum(axis=1)).ravel()))) @ either
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(factors=128, alpha=10, iterations=10, random_state=0)
        als.fit(follows, show_progress=False)
        factored = als.recommend(np.array(users), follows[users], N=K + 1)[0].tolist()
    return {
        "most followed": [best(followers.copy(), follows, u) for u in users],
        "Adamic-Adar, directed": [best((follows[u] @ directed).toarray()[0], follows, u) for u in users],
        "Adamic-Adar, undirected": [best((either[u] @ undirected).toarray()[0], follows, u) for u in users],
        "ALS": [[x for x in row if x != u][:K] for u, row in zip(users, factored, strict=True)],
    }


def main(name: str = "twitter-ego") -> None:
    rng, ids, visible, hidden, kept = np.random.default_rng(7), dict[str, int](), [], defaultdict(set), []
    with gzip.open(Path(os.environ["TEST_DATA"], "logs", f"{name}.jsonl.gz")) as lines:
        for line in lines:
            if (event := json.loads(line))["type"] == "follow":
                user, target = (ids.setdefault(str(event[end]), len(ids)) for end in ("user", "target"))
                if rng.random() < 0.1:
                    hidden[user].add(target)
                    continue
                visible.append((user, target))
            kept.append(line)
    users, names = rng.permutation(sorted(hidden))[:USERS].tolist(), list(ids)

    def report(ranker: str, lists: list[list[int]]) -> None:
        found = [len(hidden[user].intersection(own)) for user, own in zip(users, lists, strict=True)]
        recall = fmean(count / len(hidden[user]) for user, count in zip(users, found, strict=True))
        print(f"{ranker:24} found {sum(found):6,}  recall@{K} {recall:.3f}", flush=True)

    print(f"{len(users):,} users with {sum(len(hidden[user]) for user in users):,} hidden follows")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.jsonl").write_bytes(b"".join(kept))
        tagtide("tune", Path(folder, "log.jsonl"), "--accounts", "--out", folder, settings=[])
        for ranker in ("network", "learned"):
            engine = Engine(load_settings({"accounts.ranker": ranker, "accounts.k": K}, Path(folder, "tagtide.toml")))
            engine.apply(kept)
            report(ranker, [[ids[entry.account] for entry in engine.accounts(names[user])] for user in users])
    follows = csr_matrix((np.ones(len(visible), np.float32), np.array(visible).T), (len(ids), len(ids)))
    for ranker, lists in peers(follows, users).items():
        report(ranker, lists)


if __name__ == "__main__":
    main(*sys.argv[1:])
