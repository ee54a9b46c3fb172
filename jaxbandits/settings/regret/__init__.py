"""Earning as much as possible over a known number of pulls."""
