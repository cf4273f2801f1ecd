"""Making an engine quickly, and feeding it logs."""

import gc
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from tagtide.cli.terminal import Reading

if TYPE_CHECKING:
    from tagtide.engine import Engine
    from tagtide.settings import Settings

_BLAS = "scipy.linalg.cython_blas"


def new_engine(settings: "Settings") -> "Engine":
    """Half of a small run is Numba loading. Two things that it does not need are kept out of that."""
    gc.disable()
    if _BLAS not in sys.modules:
        # Numba would import all of scipy.linalg to learn whether there is a BLAS, which no kernel here uses.
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        with suppress(ImportError):
            import_module("numba.np.arraymath")
        del sys.modules[_BLAS]
    from tagtide.engine import Engine

    engine = Engine(settings)
    gc.freeze()
    gc.enable()
    return engine


def engine_from_logs(logs: Sequence[str], settings: "Settings", reading: Reading) -> "Engine":
    from tagtide.streams.readahead import ReadAhead

    with ReadAhead(logs, reading, settings.cores) as batches:
        engine = new_engine(settings)
        engine.take(batches)
    return engine
