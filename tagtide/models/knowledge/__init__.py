"""What tags mean: by an encyclopedia's links (ESA), and by an embedding model."""
