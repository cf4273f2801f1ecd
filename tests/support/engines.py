"""Short ways to write events, and engines that have taken them."""

from samples import DAY, START

from tagtide import Engine
from tagtide.evaluation.experiment import Experiment

LTPA = {"tags.ranker": "ltpa"}


def engine_with(events, settings=None):
    engine = Engine(settings)
    engine.apply(events)
    return engine


def experiment_with(events, settings=None):
    return Experiment(engine_with(events, settings)._core)


def next_slice(engine, limit, **options):
    """Refresh the tags of those who are next, as a service does."""
    core = engine._core
    core.materialize(**options)
    return core.recommenders["tags"].refresh(core.schedulers["tags"].take(limit))


def next_records(engine, limit, **options):
    return engine._core.recommenders["tags"].decode(next_slice(engine, limit, **options))


def follow(user, target, **more):
    return {"type": "follow", "user": user, "target": target, **more}


def tags(user, *held, **more):
    return {"type": "tags", "user": user, "tags": list(held), **more}


def random_settings(rng):
    return {
        "tags.k": rng.choice([1, 3, 10]),
        "tags.radius": rng.choice([1, 2, 2, 3]),
        "tags.expansions": rng.choice([0, 1, 3]),
        "tags.damping": rng.choice([0.5, 1.0]),
        "tags.min_users": rng.choice(["auto", 2]),
        "tags.fallback": rng.random() < 0.7,
        "weights.follow": rng.choice([0, 1, 1]),
        "weights.mention": rng.choice([0, 0.5]),
        "weights.comment": rng.choice([0, 2]),
        "weights.like": rng.choice([0.25, 3]),
        "weights.half_life_days": rng.choice([0, 1.7, 30]),
        "dedupe.spelling": rng.random() < 0.8,
        "tags.ranker": rng.choice(["blend", "ltpa"]),
        "tags.specificity": rng.choice([0, 0.15, 1]),
        "state.propagation_mb": rng.choice([0, 0.0002, 64, 64]),
    }


def act(kind, user, target, **more):
    return {"type": kind, "user": user, "target": target, **more}


def with_blocks(rng, events, users=12):
    """The events with a block, or now and then an unblock, after every tenth."""
    events = list(events)
    for place in range(len(events), 0, -10):
        kind, ts = rng.choice(["block", "block", "unblock"]), START + rng.randrange(90 * DAY)
        events.insert(place, act(kind, *rng.sample(range(users), 2), ts=ts))
    return events


def additions(count):
    return [{"type": "tag_add", "user": "bo", "tag": f"t{number}", "ts": START + number} for number in range(count)]
