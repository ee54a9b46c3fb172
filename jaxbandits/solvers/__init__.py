"""Numerical problems that several settings share."""
