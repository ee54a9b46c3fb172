"""Suite files to validated jobs."""
