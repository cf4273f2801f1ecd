"""Commands that serve until they are stopped."""

from pathlib import Path
from typing import Annotated

import typer

from tagtide.cli.options import Config, Logs, Port, Set, settings_from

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

    run_worker(settings_from(config, assignments, {"http.port": port}), state)


@app.command()
def serve(logs: Logs, port: Port = None, config: Config = None, assignments: Set = None) -> None:
    """Serve the HTTP API and the dashboard, with no broker."""
    from tagtide.cli.loading import engine_from_logs
    from tagtide.cli.terminal import Reading

    settings = settings_from(config, assignments, {"http.port": port})
    with Reading(logs) as reading:
        engine = engine_from_logs(logs, settings, reading)

    from tagtide.cli.serving import run_locally

    run_locally(engine)
