"""From fetched records to what a transaction must hold: changed pages, forwarded events and rejects."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka import ConsumerRecord, TopicPartition

from tagtide import events as ev
from tagtide.columns import Columns, columns_of
from tagtide.compiled import Array
from tagtide.settings import Settings
from tagtide.state.duplicates import find_duplicates
from tagtide.state.facts import actors_of
from tagtide.state.formats import IDS
from tagtide.state.tables import Tables
from tagtide.streams import topics
from tagtide.streams.worker.changelogs import Rewritten, pack_ids
from tagtide.streams.worker.placement import Placement
from tagtide.streams.worker.replica import Replica
from tagtide.streams.writing import Parcel

_EARLY = "the record's time is more than a day in the future"
Record = tuple[bytes | None, bytes]


class Taken(NamedTuple):
    rewritten: Rewritten
    parcels: dict[TopicPartition, Parcel]  # The forwards and the rejects.
    clock: float = 0.0
    events: int = 0  # That came to their own partition.
    forwards: int = 0
    rejects: int = 0


class Intake:
    """Runs on the engine's thread."""

    def __init__(self, settings: Settings, tables: Tables, replica: Replica, placement: Placement) -> None:
        names = topics.Topics(settings.kafka)
        self._window = settings.events.duplicate_window
        self._forwarded, self._rejected = names.sources[topics.FORWARDED], names.rejected
        self._tables, self._replica, self._placement = tables, replica, placement

    def take(self, fetched: Sequence[ConsumerRecord]) -> Taken:
        events, reasons = ev.decode_all([record.value or b"" for record in fetched])
        good = [record for index, record in enumerate(fetched) if index not in reasons] if reasons else fetched
        batch = columns_of(events)
        undated = np.flatnonzero(np.isnan(batch.times))
        batch.times[undated] = [self._time_of(good[position]) for position in undated.tolist()]

        homes = self._placement.of(actors_of(batch, self._tables.users))
        early = batch.times > time.time() + ev.DAY
        strayed = (homes != np.array([record.partition for record in good])) & ~early
        rejects = [(fetched[index], reason) for index, reason in reasons.items()]
        rejects += [(good[position], _EARLY) for position in np.flatnonzero(early).tolist()]
        outgoing: defaultdict[TopicPartition, list[Record]] = defaultdict(list)
        for record, reason in rejects:
            outgoing[TopicPartition(self._rejected, record.partition)].append(_reject(record, reason))
        for position in np.flatnonzero(strayed).tolist():
            # The key carries the event's time, since the new record has another.
            forward = b"%r" % float(batch.times[position]), good[position].value
            outgoing[TopicPartition(self._forwarded, int(homes[position]))].append(forward)

        elsewhere = np.flatnonzero(strayed | early).tolist()
        rewritten, clock = self._fold(batch, elsewhere, homes), float(batch.times[~early].max(initial=0))
        self._tables.clock = max(self._tables.clock, clock)
        parcels = {partition: Parcel(records) for partition, records in outgoing.items()}
        return Taken(rewritten, parcels, clock, len(events) - len(elsewhere), int(strayed.sum()), len(rejects))

    def _fold(self, batch: Columns, elsewhere: list[int], homes: Array) -> Rewritten:
        for position in elsewhere:
            batch.digests.pop(position, None)
        duplicates, ids = find_duplicates(batch, self._replica.store.recall, self._window)
        rewritten = self._replica.try_out(self._tables.fold([self._tables.read(batch, elsewhere + duplicates)]))
        ids_in: defaultdict[int, dict[bytes, float]] = defaultdict(dict)
        for home, digest in zip(homes[list(batch.digests)].tolist(), batch.digests.values(), strict=True):
            if digest in ids:
                ids_in[home][digest] = ids[digest]
        return rewritten | {(IDS, home): pack_ids(taken) for home, taken in ids_in.items()}

    def _time_of(self, record: ConsumerRecord) -> float:
        return float(record.key) if record.topic == self._forwarded else max(0, record.timestamp or 0) / 1000


def _reject(record: ConsumerRecord, reason: str) -> Record:
    value = record.value or b""
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    text = value[: ev.MAX_EVENT_BYTES].decode(errors="backslashreplace")
    return None, msgspec.json.encode({"reason": reason, **place, "size": len(value), "event": text})
