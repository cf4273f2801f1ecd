"""The learned ranker: boosted trees score each user's candidates, and Step 3 sifts them."""

import numpy as np

from tagtide.compiled import Array, Threads, kernel
from tagtide.models.features import Candidates, Features
from tagtide.models.forest import Forest, Predictor, decode
from tagtide.models.listing import keep_best
from tagtide.models.ranker import ENTRY, Scene
from tagtide.models.redundancy import Sieve, Sieves
from tagtide.models.selection import Scored, room_for
from tagtide.models.signals import SIGNALS
from tagtide.state.graph import Movement
from tagtide.state.ragged import ID, pieces

_USERS_AT_ONCE = 128  # Their features stay in the processor's cache.


class Learned:
    radius = 2

    def __init__(self, forest: Forest, features: Features, k: int, threads: Threads, sieves: Sieves) -> None:
        self.features = features
        self._predict = Predictor(forest)
        self._k, self._threads, self._sieves = k, threads, sieves

    def notice(self, scene: Scene, movement: Movement) -> bool:
        self.features.notice(scene, movement)
        # Signals also travel against the follows, to followees and co-followers.
        return bool(len(movement.rewired) or len(movement.retagged))

    def rank(self, scene: Scene, users: Array) -> Array:
        prepared, lists = self.features.prepare(scene, users), np.zeros((len(users), self._k), ENTRY)

        def rank_piece(thread: int, piece: slice) -> None:
            best = room_for(self.features.most)
            for some, out in zip(
                pieces(users[piece], _USERS_AT_ONCE), pieces(lists[piece], _USERS_AT_ONCE), strict=True
            ):
                found = self.features.candidates(scene, prepared, some, thread)
                scores = self._predict(found.codes, found.ends[-1]).astype(np.float64)
                _list(scene, some, found, scores, best, self._sieves[thread], out)

        self._threads.run(rank_piece, len(users))
        return lists

    def signals(self, scene: Scene, user: int) -> dict[int, dict[str, float]]:
        """For each of the user's candidates, the signals that are not zero, for `explain`."""
        users = np.array([user], ID)
        found = self.features.candidates(scene, self.features.prepare(scene, users), users)
        values = decode(found.codes[: len(SIGNALS), : found.ends[0]]).T.tolist()
        return {
            tag: {name: float(f"{value:.2g}") for name, value in zip(SIGNALS, row, strict=True) if value}
            for tag, row in zip(found.tags.tolist(), values, strict=False)
        }


@kernel
def _list(scene: Scene, users: Array, found: Candidates, sums: Array, best: Scored, sieve: Sieve, lists: Array) -> None:
    start = 0
    for position in range(len(users)):
        end = found.ends[position]
        own = Scored(found.tags[start:end], sums[start:end])
        kept = keep_best(scene, users[position], own, end - start, best, sieve, lists[position])
        for entry in lists[position, :kept]:
            # Positive, so that a relative tolerance means something.
            entry["score"] = 1 / (1 + np.exp(-max(entry["score"], -30.0)))
            for index in range(start, end):
                if found.tags[index] == entry["tag"]:
                    entry["origin"] = found.origins[index]
        start = end
