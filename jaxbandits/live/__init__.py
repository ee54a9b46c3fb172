"""Live experiments: a design and its data so far go in, and the next batch comes out."""
