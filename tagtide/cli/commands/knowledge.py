"""`tagtide knowledge`: the sources of synonyms for Step 3."""

from pathlib import Path
from typing import Annotated

import typer

from tagtide.cli.options import Config, Set, settings_from
from tagtide.cli.terminal import Progress, tell

app = typer.Typer()
knowledge = typer.Typer(help="Build a concept graph, and see which tags mean the same.", no_args_is_help=True)
app.add_typer(knowledge, name="knowledge")


@knowledge.command()
def build(
    source: Annotated[
        Path, typer.Argument(help="A MediaWiki dump (.xml, .gz, .bz2), a table of links, or a folder of tables.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the graph.")],
    categories: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of article, category.")] = None,
    redirects: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of other name, article.")] = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Build a concept graph from an encyclopedia."""
    from tagtide.resources.knowledge.building import build_graph, source_files
    from tagtide.resources.knowledge.storage import check_destination, save_concept_graph

    settings, files = settings_from(config, assignments), source_files(source, categories, redirects)
    check_destination(out)
    with Progress("reading", sum(path.stat().st_size for path in files.values())) as progress:
        built = build_graph(files, settings.cores, progress.advance)
    save_concept_graph(built.graph, out)
    tell(
        f"{built.graph.size:,} concepts ({built.categorised:,} with a category), {built.graph.directions.nnz:,} links, "
        f"{built.redirects:,} redirects; {built.set_aside:,} disambiguation pages set aside."
    )
    tell(f"A safe alpha for this graph is {built.graph.alpha}. Use it with --set dedupe.knowledge={out}")
