"""`tagtide schema`."""

import json
from typing import Literal

import typer

from tagtide.cli.options import Config, Set, settings_from

app = typer.Typer()


@app.command()
def schema(of: Literal["events", "tags", "accounts"], config: Config = None, assignments: Set = None) -> None:
    """Print the JSON Schema of events or of lists."""
    import msgspec

    from tagtide import events, output

    settings_from(config, assignments)
    kinds = {"events": events.AnyEvent, "tags": output.TagList, "accounts": output.AccountList}
    described = msgspec.json.schema(kinds[of])
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | described, indent=2))
