"""`tagtide demo`."""

import typer

from tagtide.cli.options import Config, Set, settings_from

app = typer.Typer()


@app.command()
def demo(config: Config = None, assignments: Set = None) -> None:
    """Stream a small community through the pipeline, and watch lists change."""
    from tagtide.cli import tour

    tour.run(settings_from(config, assignments, tour.SETTINGS))
