"""A concept graph as a folder of arrays. They are memory-mapped, so the workers of one machine share them."""

import shutil
from pathlib import Path
from uuid import uuid4

import msgspec
import numpy as np
from scipy.sparse import csr_array

from tagtide.errors import UsageError
from tagtide.models.knowledge.concepts import ConceptGraph
from tagtide.models.knowledge.mapping import Array, Lookup

VERSION = 1
_MANIFEST = "graph.json"
_CSR = ("data", "indices", "indptr")


class _Versioned(msgspec.Struct):
    version: int


class _Manifest(_Versioned):
    alpha: float
    shapes: dict[str, int]  # The length of each array, by which a mix of two graphs' files is noticed.


def open_concept_graph(path: Path | str) -> ConceptGraph:
    """The graph that `tagtide knowledge build` wrote to this folder. Raises UsageError if it cannot be used."""
    folder = Path(path)
    if not (folder / _MANIFEST).is_file():
        cause = "not a concept graph" if folder.exists() else "no such folder"
        raise UsageError(f"{folder}: {cause}; make one with `tagtide knowledge build SOURCE --out DIR`")
    try:
        manifest = _read_manifest(folder)
        arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in manifest.shapes}
        if {name: len(array) for name, array in arrays.items()} != manifest.shapes:
            raise ValueError("its files are of different graphs")
        return _graph_of(arrays, manifest.alpha)
    except (OSError, EOFError, KeyError, ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{folder}: the concept graph is damaged ({error}); build it again") from None


def check_destination(folder: Path) -> None:
    """Refuse a folder whose replacement would lose anything but a graph."""
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()}
    if names and (_MANIFEST not in names or not all(name.endswith(".npy") for name in names - {_MANIFEST})):
        raise UsageError(f"--out {folder} holds other files than a concept graph; name a new folder")


def save_concept_graph(graph: ConceptGraph, folder: Path) -> None:
    """Each file is replaced and not rewritten, so a worker that has the old graph open keeps it."""
    arrays = {"name_keys": graph.names.keys, "name_concepts": graph.names.values, "lengths": graph.lengths}
    arrays |= {"titles": graph.titles, "title_bounds": graph.title_bounds}
    for matrix in ("directions", "mentions"):
        arrays |= {f"{matrix}_{part}": getattr(getattr(graph, matrix), part) for part in _CSR}
    draft = folder / f".{uuid4().hex}.part"
    draft.mkdir(parents=True)
    try:
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array)
        for file in draft.iterdir():
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(draft)
    _write_manifest(folder, _Manifest(VERSION, graph.alpha, {name: len(array) for name, array in arrays.items()}))


def save_alpha(folder: Path, alpha: float) -> None:
    _write_manifest(folder, msgspec.structs.replace(_read_manifest(folder), alpha=alpha))


def _read_manifest(folder: Path) -> _Manifest:
    text = (folder / _MANIFEST).read_bytes()
    version = msgspec.json.decode(text, type=_Versioned).version
    if version > VERSION:
        raise UsageError(f"{folder}: the graph has format {version}, and this tagtide reads {VERSION}; upgrade tagtide")
    return msgspec.json.decode(text, type=_Manifest)


def _write_manifest(folder: Path, manifest: _Manifest) -> None:
    draft = folder / f".{_MANIFEST}.part"
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    draft.replace(folder / _MANIFEST)


def _graph_of(arrays: dict[str, Array], alpha: float) -> ConceptGraph:
    size = len(arrays["lengths"])
    directions, mentions = (
        csr_array(tuple(arrays[f"{matrix}_{part}"] for part in _CSR), (size, size))
        for matrix in ("directions", "mentions")
    )
    names = Lookup(arrays["name_keys"], arrays["name_concepts"])
    return ConceptGraph(names, arrays["titles"], arrays["title_bounds"], directions, mentions, arrays["lengths"], alpha)
