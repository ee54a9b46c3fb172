"""Answering a question about the means as soon as the answer is certain enough."""
