"""A few large batches, each split among the arms before any of its results are in."""
