"""Compiling and simulating chunks on all the cores and devices that the process may use."""

import contextlib
import itertools
import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxbandits.engine.rollout import compile_episode, forget_rollouts, roll_out
from jaxbandits.errors import InputError, PolicyError
from jaxbandits.kernels.host import on_host
from jaxbandits.launch.chunks import Chunk, Group
from jaxbandits.launch.devices import Devices, core_count, worker_count
from jaxbandits.store.layout import result_column
from jaxbandits.store.parts import curve_moments
from jaxbandits.suite.jobs import Suite
from jaxbandits.suite.plugins import describe_failure

_SECONDS_BETWEEN_CHECKS = 0.1


class Finished(NamedTuple):
    chunk: Chunk
    results: pa.Table
    curves: pa.Table


def compile_groups(suite: Suite, groups: Sequence[Group]) -> None:
    """Compiles ahead, so that a broken plug-in is found before anything is written."""

    def compile_group(group: Group) -> None:
        job = group.jobs[0]
        try:
            with on_host():
                episode = group.sample().trial(suite).episode
            compile_episode(episode, group.width, group.code, group.draft)
        except Exception as error:
            if not group.code:
                raise
            raise InputError(
                f"{suite.source}: policy {job.policy.label!r} on {job.case.instance.name!r} "
                f"failed: {describe_failure(error)}"
            ) from error

    before = _global_randomness()
    with ThreadPoolExecutor(core_count()) as pool:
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


def simulate(suite: Suite, groups: Sequence[Group]) -> list[Finished]:
    """Every chunk's results, in the suite's order, for work that fits in memory."""
    finished: list[Finished] = []
    simulate_into(finished.append, suite, groups)
    row_of = {job.id: row for row, job in enumerate(suite.jobs)}
    return sorted(finished, key=lambda one: (row_of[one.chunk.jobs[0].id], one.chunk.segments[0]))


def simulate_into(
    keep: Callable[[Finished], None],
    suite: Suite,
    groups: Sequence[Group],
    go_on: Callable[[], bool] = lambda: True,
) -> None:
    """Hands each chunk to `keep` as it ends, while `go_on()`. Few are in memory at a time."""
    workers, devices, stop = worker_count(), Devices(), threading.Event()
    chunks = (chunk for group in groups for chunk in group.chunks(workers))
    running: list[Future[Finished]] = []
    pool = ThreadPoolExecutor(workers)
    try:
        while go_on():
            for chunk in itertools.islice(chunks, 3 * workers - len(running)):
                running.append(pool.submit(_finish, suite, chunk, devices, stop))
            if not running:
                break
            wait(running, _SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED)
            for future in [one for one in running if one.done()]:
                running.remove(future)
                keep(future.result())
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    for future in running:
        with contextlib.suppress(CancelledError):
            keep(future.result())


def _finish(suite: Suite, chunk: Chunk, devices: Devices, stop: threading.Event) -> Finished:
    with on_host():
        episode, score = chunk.trial(suite)
    group = chunk.group
    result = roll_out(episode, group.width, group.code, group.draft, stop, devices.lend)
    if result["faulty"].any():
        job, run = chunk.job_of(int(np.argmax(result["faulty"])))
        raise PolicyError(
            f"policy {job.policy.label!r} {suite.setting.fault}, "
            f"in run {run} of instance {job.case.instance.name!r}"
        )
    with on_host():
        scores = score(result)
    columns = suite.setting.all_columns(suite.record)
    results = pa.table({name: result_column(scores.columns[name]) for name in columns})
    times = suite.setting.times(chunk.jobs[0].case.problem.value)
    return Finished(chunk, results, curve_moments(chunk.segments, times, scores.curves))
