"""Array routines for many runs at once, with the runs on the last axis."""
