"""Concept graphs on disk, and the encyclopedias that they are built from."""

from tagtide.resources.knowledge.storage import open_concept_graph

__all__ = ["open_concept_graph"]
