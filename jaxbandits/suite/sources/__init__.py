"""Instances read from data, by the names that `source` takes."""

from jaxbandits.suite.sources.asos import read_asos

SOURCES = {"asos": read_asos}
