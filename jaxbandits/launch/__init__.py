"""From jobs to stored rows: chunks, workers, progress and resuming."""
