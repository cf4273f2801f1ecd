"""From fetched records to what a transaction must hold: changed pages, forwarded events and rejects."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka import ConsumerRecord

from tagtide import events as ev
from tagtide.columns import columns_of
from tagtide.settings import Settings
from tagtide.state.duplicates import find_duplicates
from tagtide.state.facts import actors_of
from tagtide.state.records import Records
from tagtide.state.tables import Tables
from tagtide.streams import topics
from tagtide.streams.worker.changelogs import pack_ids
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.replica import Replica

Record = tuple[bytes | None, bytes]


class Taken(NamedTuple):
    changes: dict[str, Records]
    forwards: dict[int, list[Record]]  # By the partition that they belong to.
    rejects: list[Record]
    events: int  # That belong here.
    clock: float


class Intake:
    """Runs on the engine's thread."""

    def __init__(self, settings: Settings, tables: Tables, replica: Replica, placement: Placement) -> None:
        self._window = settings.events.duplicate_window
        self._forwarded = topics.Topics(settings.kafka).sources[topics.FORWARDED]
        self._tables, self._replica, self._placement = tables, replica, placement

    def take(self, partition: int, fetched: Sequence[ConsumerRecord]) -> Taken:
        events, reasons = ev.decode_all([record.value or b"" for record in fetched])
        good = [record for index, record in enumerate(fetched) if index not in reasons] if reasons else fetched
        rejects = [_reject(fetched[index], reason) for index, reason in reasons.items()]
        batch = columns_of(events)
        undated = np.flatnonzero(np.isnan(batch.times))
        batch.times[undated] = [self._time_of(good[position]) for position in undated.tolist()]

        homes = self._placement.of(actors_of(batch, self._tables.users))
        early = batch.times > time.time() + ev.DAY
        for position in np.flatnonzero(early).tolist():
            rejects.append(_reject(good[position], "the record's time is more than a day in the future"))
        forwards: defaultdict[int, list[Record]] = defaultdict(list)
        for position in np.flatnonzero((homes != partition) & ~early).tolist():
            # The key carries the event's time, since the new record has another.
            forwards[int(homes[position])].append((b"%r" % float(batch.times[position]), good[position].value))
        elsewhere = np.flatnonzero((homes != partition) | early).tolist()
        for position in elsewhere:
            batch.digests.pop(position, None)

        duplicates, ids = find_duplicates(batch, self._replica.store.recall, self._window)
        changes = self._tables.fold([self._tables.read(batch, elsewhere + duplicates)])
        stored = self._replica.try_out(partition, changes) | {topics.IDS: pack_ids(ids)}
        clock = float(batch.times[~early].max(initial=0))
        self._tables.clock = max(self._tables.clock, clock)
        return Taken(stored, forwards, rejects, len(events) - len(elsewhere), clock)

    def _time_of(self, record: ConsumerRecord) -> float:
        return float(record.key) if record.topic == self._forwarded else max(0, record.timestamp or 0) / 1000


def _reject(record: ConsumerRecord, reason: str) -> Record:
    value = record.value or b""
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    text = value[: ev.MAX_EVENT_BYTES].decode(errors="backslashreplace")
    return None, msgspec.json.encode({"reason": reason, **place, "size": len(value), "event": text})
