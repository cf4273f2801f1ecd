"""`tagtide worker`."""

from pathlib import Path
from typing import Annotated

import typer

from tagtide.cli.options import Config, Port, Set, settings_from

app = typer.Typer()


@app.command()
def worker(
    state: Annotated[Path, typer.Option(metavar="DIR", help="This worker's own folder for RocksDB.")],
    port: Port = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Run one Faust worker; start more to share the load."""
    from tagtide.cli.serving import run_worker

    run_worker(settings_from(config, assignments, {} if port is None else {"http.port": port}), state)
