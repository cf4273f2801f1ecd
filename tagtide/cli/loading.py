"""An engine that has taken some logs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tagtide.cli.terminal import Reading

if TYPE_CHECKING:
    from tagtide.engine import Engine
    from tagtide.settings import Settings


def engine_from_logs(logs: Sequence[str], settings: "Settings", reading: Reading) -> "Engine":
    from tagtide.streams.readahead import ReadAhead

    with ReadAhead(logs, reading, settings.cores) as batches:
        # Imported only now, so that the logs are being decoded while Numba loads.
        from tagtide.engine import Engine

        engine = Engine(settings)
        engine.take(batches)
    return engine
