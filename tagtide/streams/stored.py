"""The stored tables, read from outside a worker."""

from pathlib import Path

from tagtide.settings import Settings
from tagtide.settings.service import KafkaSettings
from tagtide.state.formats import CHECKPOINTS, EDGES, PROFILES
from tagtide.state.store import Store
from tagtide.state.tables import Tables
from tagtide.streams.consuming import read_changelogs
from tagtide.streams.worker.changelogs import remember


async def tables_from_changelogs(settings: KafkaSettings) -> Tables:
    tables = Tables()
    async for table, bundle in read_changelogs(settings, [EDGES, PROFILES, CHECKPOINTS]):
        remember(table, {record.key: record.value for record in bundle.records}, tables)
    return tables


def tables_from_folder(folder: Path, settings: Settings) -> Tables:
    """The folder of a replay or of a worker, which must not be running."""
    tables = Tables()
    with Store(folder, settings, writer=None) as store:
        store.load(tables)
        tables.clock = store.note("clock", float, 0.0)
        remember(CHECKPOINTS, dict(store.scan(CHECKPOINTS)), tables)
    return tables
