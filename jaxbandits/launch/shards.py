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
# Each stripe gives every shard a segment, which is stored with curves of its own.
_STRIPES, _UNEVEN_STRIPES, _MOST_SEGMENTS = 32, 256, 2**14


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
    stripes = min(max(_MOST_SEGMENTS // (len(groups) * count), 1), _STRIPES)
    loads = [(0, number) for number in range(count)]
    for group, slices in sorted(cuts, key=lambda cut: -cut[0].operations // cut[1]):
        lightest = [heapq.heappop(loads) for _ in range(slices)]
        for index, (load, number) in enumerate(lightest):
            own = list(_slice(group, suite.runs, index, slices, stripes))
            shards[number] += own
            work = sum(segment.size for segment in own) * group.cost.operations
            heapq.heappush(loads, (load + work, number))
    return shards


def _slice_count(group: Group, total: int, count: int) -> int:
    lanes = group.lanes_on("cpu")
    cheap = lanes * group.cost.operations < _CHEAP_OPERATIONS
    blocks, due = -(-group.runs // lanes), -(-count * group.operations // total)
    return min(count if cheap else max(blocks, due), count, group.runs)


def _slice(group: Group, runs: int, index: int, slices: int, stripes: int) -> Iterator[Segment]:
    """One slice of the group's jobs, which are laid end to end with `runs` runs each.

    It takes a piece from each of several stripes, each time at another place. So it meets easy and
    hard instances alike, and has its share of what is left after another N, or fewer runs.
    """

    def before(position: int, index: int) -> int:
        """How many of the first runs would go to earlier slices, if they were dealt in turn."""
        return position // slices * index + min(position % slices, index)

    jobs = len(group.jobs)
    if group.cost.pooled_floats:  # instances differ in how long their runs take
        stripes = max(stripes, min(jobs, _UNEVEN_STRIPES))
    if stripes > jobs:
        stripes -= stripes % jobs
    edges = (jobs * runs * stripe // stripes for stripe in range(stripes + 1))
    for stripe, (low, high) in enumerate(itertools.pairwise(edges)):
        own, following, leading = (
            before(high, at) - before(low, at) for at in (index, index + 1, stripe % slices)
        )
        position = low + (own - leading) % max(high - low, 1)
        stop = position + following - own
        while position < stop:
            job, first = divmod(position, runs)
            taken = min(stop - position, runs - first)
            yield Segment(group.jobs[job].id, first, first + taken)
            position += taken
