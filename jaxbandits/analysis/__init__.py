"""Summaries, figures and the report, from a results folder alone. Needs no JAX."""
