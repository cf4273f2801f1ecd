"""What is computed. A model reads the graph through `Network`, writes nothing to it, and does no I/O."""
