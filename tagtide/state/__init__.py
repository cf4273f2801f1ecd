"""What is known: the facts that events state, the graph and tag statistics that follow from them, and RocksDB."""
