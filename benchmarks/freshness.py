"""How long after an event its lists reach a consumer, under a steady load. Used by benchmarks.live.

Probes are events whose effect can be told from all others'. For the acting user, one dismisses the first tag of their
list, and is answered by a record without it. For two hops, one gives a holder of no tags a rare tag, and is answered,
for each user whose list it puts that tag on, by their first record with it. Such a user has the tag in a replay of the
probes alone, and also at the end of the load.
"""

import random
import re
import time
from collections import defaultdict
from threading import Thread

import confluent_kafka
import numpy as np

from benchmarks.staleness import Published
from tagtide.arrays.ragged import distinct, take
from tagtide.evaluation.experiment import Experiment

PROBES_A_SECOND = 20
_TAG = re.compile(rb'"tag":"([^"]*)')


def percentiles(seconds, unit="ms"):
    if not len(seconds):
        return "none"
    p50, p90, p99 = np.percentile(seconds, [50, 90, 99]) * (1000 if unit == "ms" else 1)
    return f"p50 {p50:.1f} {unit}, p90 {p90:.1f} {unit}, p99 {p99:.1f} {unit} (n={len(seconds)})"


class Traffic:
    """Events in the mix of a microblog, on the graph of `engine`, which takes them too for the final check."""

    def __init__(self, engine, deployment, seed):
        self.engine, self.deployment, self.rng = engine, deployment, random.Random(seed)
        self.network, self.names = engine._core.materialize().network, engine._core.tables.users.texts
        self.users, self.tags = engine._core.tables.users.count, engine._core.tables.vocabulary.tags.texts
        holders = self.network.holders
        self.rare = np.flatnonzero((holders >= 5) & (holders <= 6)).tolist()
        self.rng.shuffle(self.rare)
        self.linger(2)
        self.sent, self.received = [], 0

    def linger(self, milliseconds):
        """Requests at every 2 ms cost the broker a quarter of a core, which a worker at its limit has to share."""
        self.producer = self.deployment.producer(**{"partitioner": "murmur2_random", "linger.ms": milliseconds})

    def event(self):
        rng, user = self.rng, self.rng.randrange(1, self.users)
        roll, followees = rng.random(), self.network.followees.at(user)
        if roll < 0.02:
            held = self.network.tags.at(rng.randrange(1, self.users))
            fields = {"type": "tag_add", "tag": self.tags[rng.choice(held)] if len(held) else "t0"}
        elif roll < 0.14 or not len(followees):
            fields = {"type": "follow", "target": self.names[rng.randrange(1, self.users)]}
        else:
            fields = {"type": "unfollow" if roll < 0.2 else "retweet", "target": self.names[rng.choice(followees)]}
        return {"user": self.names[user], **fields}

    def own_probe(self):
        user = self.names[self.rng.randrange(1, self.users)]
        return {"type": "dismiss", "user": user, "tag": self.engine.tags(user)[0].tag}

    def far_probe(self):
        while True:
            user = np.array([self.rng.randrange(1, self.users)], np.int32)
            near = take(self.network.followers, user).data
            if (
                not self.network.tags.size[user[0]]
                and len(distinct(near, take(self.network.followers, near).data)) < 10_000
            ):
                return {"type": "tag_add", "user": self.names[user[0]], "tag": self.tags[self.rare.pop()]}

    def send(self, event):
        event["ts"] = time.time()
        self.deployment.produce(self.producer, event)
        self.sent.append(event)

    def followers_of(self, name):
        return self.names[self.network.followers.at(self.engine._core.tables.users.find(name))].tolist()

    def consumer(self, *topics):
        options = {"bootstrap.servers": self.deployment.broker.address, "group.id": "benchmark", "log_level": 0}
        consumer, partitions = confluent_kafka.Consumer(options | {"fetch.wait.max.ms": 10}), []
        for topic in (f"{self.deployment.prefix}.{name}" for name in topics):
            numbers = consumer.list_topics(topic).topics[topic].partitions
            partitions += [confluent_kafka.TopicPartition(topic, number) for number in numbers]
        for partition in partitions:
            partition.offset = consumer.get_watermark_offsets(partition)[1]
        consumer.assign(partitions)
        consumer.poll(1)
        return consumer

    def follow_lists(self, kinds):
        """Call it when the deployment is drained, and before `run`."""
        self.lists = self.consumer(*(f"recommendations.{kind}" for kind in kinds))
        self.published = Published(self.deployment, kinds)

    def receive(self):
        """The keys and values of the tag lists that have come."""
        tags = []
        for record in self.lists.consume(500, 0.002):
            kind, key, value = record.topic().rpartition(".")[2], record.key(), record.value() or b""
            self.published.take(kind, key, value)
            self.received += 1
            if kind == "tags":
                tags.append((key, value))
        return tags

    def idle_round_trip(self):
        consumer, seconds = self.consumer("tags"), []
        for _ in range(100):
            self.send({"type": "unhide", "user": self.names[1]})
            consumer.poll(10)
            seconds.append(time.time() - self.sent[-1]["ts"])
            time.sleep(0.02)
        consumer.close()
        return percentiles(seconds)

    def run(self, rate, seconds, probing, first=None, watcher=None):
        """Send `rate` events a second, with two-hop probes in the seconds of the range `probing`. Returns a report."""
        plan = [(number / rate, self.event(), None) for number in range(rate * seconds)]
        plan += [(n / PROBES_A_SECOND, self.own_probe(), "own") for n in range(PROBES_A_SECOND * (seconds - 1))]
        far_probes = [self.far_probe() for _ in range(5 * len(probing))]
        plan += [(probing.start + number / 5, event, "far") for number, event in enumerate(far_probes)]
        gainers = self._gainers(far_probes)
        plan = sorted(plan + [(0, first, None)] * bool(first), key=lambda step: step[0], reverse=True)
        waiting, own, far, arrivals = {}, [], {}, defaultdict(dict)
        while self.receive():
            pass
        began, self.received = time.time(), 0
        if watcher:
            Thread(target=watcher.run, args=(began + probing.start, began + seconds - 12)).start()
        while plan or (waiting and time.time() < began + seconds + 5):
            while plan and plan[-1][0] <= time.time() - began:
                _, event, probe = plan.pop()
                self.send(event)
                if probe == "own":
                    waiting[event["user"].encode()] = f'"tag":"{event["tag"]}"'.encode(), event["ts"]
                elif probe == "far":
                    far[event["tag"].encode()] = event
            for key, value in self.receive():
                if key in waiting and waiting[key][0] not in value:
                    own.append(time.time() - waiting.pop(key)[1])
                for tag in far.keys() & _TAG.findall(value) if far else ():
                    arrivals[tag].setdefault(key, time.time())
            self.producer.poll(0)
        self.producer.flush(60)
        # A probe has no answer if the load has taken its tag off the list before it.
        return own, len(waiting), self._slowest(far, gainers, arrivals), self.received / (rate * seconds)

    def _gainers(self, probes):
        """By tag, the users whose lists gain it from the probes alone."""
        before = {probe["tag"]: self._showing(probe["tag"], self._within_two_hops(probe)) for probe in probes}
        self.engine.apply([probe | {"ts": time.time()} for probe in probes])
        after = {probe["tag"]: self._showing(probe["tag"], self._within_two_hops(probe)) for probe in probes}
        return {tag: np.setdiff1d(after[tag], before[tag]) for tag in after}

    def _within_two_hops(self, event):
        self.network = self.engine._core.materialize().network
        near = self.network.followers.at(self.engine._core.tables.users.find(event["user"]))
        return distinct(near, take(self.network.followers, near).data)

    def _showing(self, tag, users):
        lists = Experiment(self.engine._core).rank(users)
        return users[(lists["tag"] == self.engine._core.tables.vocabulary.tags[tag]).any(axis=1)]

    def _slowest(self, probes, gainers, arrivals):
        """For each probe, the time until the last list within two hops gains its tag; infinite if it has not."""
        self.engine.apply(self.sent)
        self.sent, self.network, slowest = [], self.engine._core.materialize().network, []
        for tag, probe in probes.items():
            gained = self._showing(probe["tag"], gainers[probe["tag"]])
            times = [arrivals[tag].get(self.names[user].encode(), np.inf) for user in gained]
            slowest += [max(times) - probe["ts"]] if times else []
        return slowest
