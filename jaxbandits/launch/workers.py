"""Compiling and simulating chunks on all the cores that the process may use."""

import collections
import os
import random
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxbandits.engine.rollout import compile_episode, forget_rollouts, roll_out
from jaxbandits.errors import InputError, PolicyError
from jaxbandits.launch.chunks import Chunk, Group
from jaxbandits.store.layout import result_column
from jaxbandits.store.parts import curve_moments
from jaxbandits.suite.jobs import Suite
from jaxbandits.suite.plugins import describe_failure


class Finished(NamedTuple):
    chunk: Chunk
    results: pa.Table
    curves: pa.Table


def worker_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def compile_groups(suite: Suite, groups: Sequence[Group]) -> None:
    """Compiles ahead, so that a broken plug-in is found before anything is written."""

    def compile_group(group: Group) -> None:
        job = group.jobs[0]
        try:
            compile_episode(group.sample().trial(suite).episode, group.width, group.code)
        except Exception as error:
            if not group.code:
                raise
            raise InputError(
                f"{suite.source}: policy {job.policy.label!r} on {job.case.instance.name!r} "
                f"failed: {describe_failure(error)}"
            ) from error

    before = _global_randomness()
    with ThreadPoolExecutor(worker_count()) as pool:
        for _ in pool.map(compile_group, groups):
            pass
    if any(group.code for group in groups) and _global_randomness() != before:
        forget_rollouts()
        raise InputError(
            f"{suite.source}: a plug-in draws from numpy.random or random, which JAX would freeze "
            "into one constant; draw from `rng`"
        )


def _global_randomness() -> object:
    _, words, *position = np.random.get_state()
    return np.asarray(words).tobytes(), position, random.getstate()


def simulate(suite: Suite, groups: Sequence[Group]) -> Generator[Finished, None, None]:
    """Every chunk's results, in order. Only a few chunks are in memory at a time."""
    workers, stop = worker_count(), threading.Event()
    running: collections.deque[Future[Finished]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for group in groups:
            for chunk in group.chunks(workers):
                running.append(pool.submit(_finish, suite, chunk, stop))
                while len(running) > 3 * workers or (running and running[0].done()):
                    yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _finish(suite: Suite, chunk: Chunk, stop: threading.Event) -> Finished:
    episode, score = chunk.trial(suite)
    result = roll_out(episode, chunk.group.width, chunk.group.code, stop)
    if result["faulty"].any():
        job, run = chunk.job_of(int(np.argmax(result["faulty"])))
        raise PolicyError(
            f"policy {job.policy.label!r} {suite.setting.fault}, "
            f"in run {run} of instance {job.case.instance.name!r}"
        )
    scores = score(result)
    columns = suite.setting.all_columns(suite.record)
    results = pa.table({name: result_column(scores.columns[name]) for name in columns})
    times = suite.setting.times(chunk.jobs[0].case.problem.value)
    return Finished(chunk, results, curve_moments(chunk.segments, times, scores.curves))
