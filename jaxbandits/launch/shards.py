"""Dividing a suite into shards of equal work. Neither the folder nor the device has a say."""

import heapq
import itertools
import re
from collections.abc import Iterator

from jaxbandits.errors import InputError
from jaxbandits.launch.chunks import Group, make_groups
from jaxbandits.store.layout import Segment
from jaxbandits.store.shards import Division, Shard
from jaxbandits.suite.jobs import Suite

MAX_SHARDS = 10_000
# A block this cheap takes about a second, so it hardly matters that many shards pad one.
_CHEAP_OPERATIONS = 10**10
_MOST_STRIPES = 256


def parse_shard(shard: str | tuple[int, int]) -> Shard:
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)):
        raise InputError(f"shard: should be I/N, such as 0/4 for the first of four, not {text!r}")
    number, count = map(int, match.groups())
    check_count(count, "shard: N")
    if number >= count:
        raise InputError(
            f"shard: I counts from 0, so the last of {count} is {count - 1}/{count}, not {text!r}"
        )
    return Shard(number, count)


def check_count(count: int, name: str) -> None:
    if type(count) is not int or not 1 <= count <= MAX_SHARDS:
        raise InputError(f"{name} should be from 1 to {MAX_SHARDS:,}, not {count!r}")


def divide(suite: Suite, count: int) -> Division:
    """Each shard's runs.

    Where it can, every shard gets an equal slice of a group, which is fair however rough the
    estimate of its cost. A group of few, slow blocks is cut less, and goes to the least loaded.
    """
    whole = [Segment(job.id, 0, suite.runs) for job in suite.jobs]
    if count == 1:
        return [whole]
    groups = make_groups(suite, whole)
    total = sum(group.operations for group in groups)
    cuts = [(group, _slice_count(group, total, count)) for group in groups]
    shards: list[list[Segment]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for group, slices in sorted(cuts, key=lambda cut: -cut[0].operations // cut[1]):
        lightest = [heapq.heappop(loads) for _ in range(slices)]
        for index, (load, number) in enumerate(lightest):
            own = list(_slice(group, suite.runs, index, slices))
            shards[number] += own
            work = sum(segment.size for segment in own) * group.cost.operations
            heapq.heappush(loads, (load + work, number))
    return shards


def _slice_count(group: Group, total: int, count: int) -> int:
    lanes = group.lanes_on("cpu")
    cheap = lanes * group.cost.operations < _CHEAP_OPERATIONS
    blocks, due = -(-group.runs // lanes), -(-count * group.operations // total)
    return min(count if cheap else max(blocks, due), count, group.runs)


def _slice(group: Group, runs: int, index: int, slices: int) -> Iterator[Segment]:
    """One slice of the group's jobs, which are laid end to end with `runs` runs each.

    Runs that stop by themselves take longer on some instances, so there it is taken from each job.
    """

    def before(position: int, index: int) -> int:
        """How many of the first runs would go to earlier slices, if they were dealt in turn."""
        return position // slices * index + min(position % slices, index)

    stripes = min(len(group.jobs), _MOST_STRIPES) if group.cost.pooled_floats else 1
    edges = (len(group.jobs) * stripe // stripes * runs for stripe in range(stripes + 1))
    for low, high in itertools.pairwise(edges):
        start, stop = (low + before(high, at) - before(low, at) for at in (index, index + 1))
        while start < stop:
            job, first = divmod(start, runs)
            taken = min(stop - start, runs - first)
            yield Segment(group.jobs[job].id, first, first + taken)
            start += taken
