"""The screen of tag lists. What it proves is held against a refresh of everyone, and what it estimates is counted."""

import json
import random

import numpy as np
import pytest
from engines import engine_with, follow, random_settings, tags
from oracle import assert_same_lists
from samples import START, as_lists, random_events

from tagtide.logs.generate import Microblog
from tagtide.models.tags.blend.scoring import Scorer, value_of


def microblog(users, events, seed):
    """A graph, and a stream of mostly retweets on it."""
    blog = Microblog(users, seed)
    graph = "".join(blog.graph(backfill=True)).splitlines()
    return graph, [json.loads(line) for line in "".join(blog.stream(events, 100)).splitlines()]


def overlooked(engine):
    """The users whose lists change when everyone is refreshed."""
    engine._core.drift()
    return [record.user for record in engine.changes()]


@pytest.mark.parametrize("seed", range(10))
def test_no_list_that_is_proven_to_stand_has_changed(seed):
    rng = random.Random(seed)
    # Few follows, so that most users are beyond the radius of a change, and few tags, so that scores tie.
    words = [f"w{number}" for number in range(rng.choice([20, 60, 150]))] + ["W1", "w-2", "movie", "movies"]
    graph = [follow(user, rng.randrange(400)) for user in range(400) for _ in range(rng.randrange(3))]
    graph += [tags(user, *rng.sample(words, rng.randrange(4)), ts=0) for user in range(400)]
    settings = random_settings(rng) | {"tags.ranker": "blend", "publish.tolerance": rng.choice([0.002, 0.05, 0.05])}
    if seed % 5 == 4:
        settings |= {"experiments.paper.share": 0.3, "experiments.paper.tags.ranker": "ltpa"}
    engine = engine_with(graph, settings)
    engine.changes()
    events = random_events(rng, 40, users=420, spellings=words, days=3)
    for number in range(60):
        kind, user = rng.choice(["tag_add", "tag_add", "tag_remove"]), rng.randrange(420)
        held = engine.explain(user).own_tags if kind == "tag_remove" else []
        events.append({"type": kind, "user": user, "tag": rng.choice(held or words), "ts": START + number})
    for event in rng.sample(events, len(events)):
        engine.apply(event)
        engine.tags(rng.randrange(400))
        engine.changes()
        assert overlooked(engine) == [], event


def test_a_look_up_does_not_hide_a_change_from_the_next_publication():
    holders = [tags(f"{tag}{number}", tag) for tag, count in (("jazz", 41), ("rock", 40)) for number in range(count)]
    engine = engine_with([*holders, follow("ana", "bo")])
    engine.changes()
    engine.apply([tags("cy", "rock"), tags("di", "rock")])
    assert [each.tag for each in engine.tags("ana")] == ["rock", "jazz"]
    assert "ana" in [record.user for record in engine.changes()]


@pytest.mark.parametrize("specificity", [0, 0.15, 1])
def test_no_score_moves_further_with_popularity_than_the_drift_allows(specificity):
    rng, scorer = np.random.default_rng(0), Scorer(None, 2, specificity, True)
    for _ in range(2000):
        m = int(rng.integers(0, 30))
        reach, together, popularity = 10 ** rng.uniform(-6, 0, 3) * (rng.random(3) < [0.7, 0.7, 1]) * [10, m, 1]
        both = np.array([popularity, min(1, popularity * rng.uniform(0.5, 2))])
        factors = (both + 0.001) ** -specificity / (both + 0.01)
        scores = np.array([value_of(reach, together, m, *each) for each in zip(both, factors, strict=True)])
        assert np.ptp(np.log(scores + scorer.drift_floor)) <= scorer.greatest_move(both[:1], both[1:]) + 1e-12


def test_a_new_holder_of_a_rare_tag_refreshes_a_small_part_of_the_users():
    graph, _ = microblog(20_000, 0, seed=3)
    engine = engine_with(graph)
    engine.changes()
    scheduler = engine._core.schedulers["tags"]
    before = scheduler.refreshes
    engine.apply({"type": "tag_add", "user": "newcomer", "tag": "t900"})
    engine.changes()
    assert 0 < scheduler.refreshes - before < 4000
    assert overlooked(engine) == []


def test_the_lists_at_stake_are_few_and_are_nearly_all_that_change():
    graph, stream = microblog(5000, 300, seed=4)
    engine = engine_with(graph)
    engine.changes()
    core, counts = engine._core, np.zeros((2, 2), int)
    recommender = core.recommenders["tags"]
    for event in (each for each in stream if "target" in each):
        engine.apply(event)
        core.materialize()
        for deferred in (False, True):
            users = recommender.scheduler.take(5000, may_sweep=deferred)
            counts[int(deferred)] += len(users), len(recommender.refresh(users).users)
    (queued, changed), (deferred, missed) = counts
    assert queued < deferred / 3
    assert changed > 300 and missed <= changed / 50


def test_a_cache_that_is_short_of_room_keeps_the_most_followed_and_gives_the_same_lists():
    graph, stream = microblog(5000, 200, seed=5)
    whole, short = (engine_with(graph, {"state.propagation_mb": budget}) for budget in (64, 1))
    for events in ([], stream):
        for engine in (whole, short):
            engine.apply(events)
        assert_same_lists(as_lists(short.changes()), as_lists(whole.changes()))
    matrix = short._core.recommenders["tags"].ranker._scorer.model.matrix
    followers = short._core.context.network.followers.size
    assert 2**19 < matrix.rows.size.sum() * matrix.rows.data.itemsize <= 2**20
    assert np.median(followers[matrix.rows.size > 0]) > 1.3 * np.median(followers[1:5001])


def test_a_list_is_whole_when_the_best_candidates_are_all_dismissed():
    graph, _ = microblog(3000, 0, seed=6)
    engine = engine_with(graph)
    longer = engine._core.recommender("tags").record("u7", 200).tags
    engine.apply([{"type": "dismiss", "user": "u7", "tag": each.tag} for each in longer[:150]])
    assert engine.tags("u7") == longer[150:160]
