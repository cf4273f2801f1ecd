"""The files that settings name, read into the objects that models use."""
