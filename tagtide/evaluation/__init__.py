"""Experiments on a log: hiding tags, scoring rankers against them, training, tuning and the studies."""
