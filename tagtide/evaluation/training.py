"""Training the learned ranker: hide some users' tags in turn, and learn to find them among their candidates."""

from collections.abc import Iterator

import numpy as np

from tagtide.engine import Engine
from tagtide.evaluation.boosting import Examples, fit
from tagtide.evaluation.splits import Objective, Trial, hide_tags, tagged_users
from tagtide.models.features import FEATURES
from tagtide.models.forest import FORMAT, Forest
from tagtide.models.learned import Learned

LEAST_USERS = 100  # With tags, to learn from.
_LISTS = 30_000  # To learn from. A smaller log gives each user several, with other tags hidden each time.
_MOST_TURNS = 8  # For each user.
_FOLDS = 10  # At least. Hiding more users at once would make the network look poorer than it is.
_MISSES_KEPT = 0.3  # Misses are most of the rows, and say least.


def train(engine: Engine, objective: Objective, seed: int = 0) -> Forest | None:
    """A model of what the engine knows, or None if that is too little to learn from."""
    if len(tagged_users(engine)) < LEAST_USERS:
        return None
    examples = gather_examples(engine, objective, seed)
    if np.count_nonzero(examples.labels) < LEAST_USERS:
        return None
    return fit(examples, FEATURES, objective, engine.settings.cores)


def gather_examples(engine: Engine, objective: Objective, seed: int) -> Examples:
    rng = np.random.default_rng([seed, 1])
    settings = engine.settings.changed({"tags.ranker": "learned", "facets.file": None})
    untrained = Forest(FORMAT, objective, list(FEATURES), [])
    parts = [_examples(trial, objective, rng) for trial in _folds(engine.fork(settings, forest=untrained), rng)]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _folds(engine: Engine, rng: np.random.Generator) -> Iterator[Trial]:
    users = tagged_users(engine)
    left = min(_LISTS, _MOST_TURNS * len(users))
    while True:
        for fold in np.array_split(rng.permutation(users), _FOLDS):
            yield hide_tags(engine, fold[:left], "both", rng)
            if (left := left - len(fold)) <= 0:
                return


def _examples(trial: Trial, objective: Objective, rng: np.random.Generator) -> Examples:
    """A candidate's label is the nDCG that it would earn at the top of its list."""
    engine = trial.engine
    assert isinstance(engine.ranker, Learned)
    scene, features, wanted = engine.settle(), engine.ranker.features, trial.wanted(objective)
    found = features.candidates(scene, features.prepare(scene, trial.users), trial.users)
    lists = np.repeat(np.arange(len(trial.users)), np.diff(found.ends, prepend=0))
    tags = found.tags[: len(lists)]
    labels = wanted.earned(lists, tags) / wanted.ideal(len(trial.users), engine.settings.tags.k)[lists]
    # In the order of the tags' texts, so that the model does not depend on the order of events.
    distinct, which = np.unique(tags, return_inverse=True)
    rows = np.lexsort((engine.tables.vocabulary.tags.texts[distinct].argsort().argsort()[which], lists))
    rows = rows[(labels[rows] > 0) | (rng.random(len(rows)) < _MISSES_KEPT)]
    return Examples(found.codes[:, rows].T, labels[rows], np.where(labels[rows] > 0, 1, 1 / _MISSES_KEPT))
