"""What the engine rolls out. It never asks which setting an episode belongs to."""

import abc
import hashlib
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxbandits.kernels.streams import threefry

# An episode is built from NumPy arrays, and runs on JAX's.
Either = Any


class Episode(eqx.Module):
    """One run for each lane: a policy, the truth that it faces, and the rules between them.

    Every array in it has the lanes on its last axis, unless it is a scalar or a `Table`. Leaves
    that are not arrays are compiled in.
    """

    @abc.abstractmethod
    def start(self) -> Any:
        """The state before anything has happened."""

    @abc.abstractmethod
    def step(self, state: Any) -> Any:
        """The state after a bounded piece of work. The engine may pause between steps."""

    @abc.abstractmethod
    def done(self, state: Any) -> Bool[Array, ""]:
        """Whether every lane has finished."""

    @abc.abstractmethod
    def progress(self, state: Any) -> Float[Array, ""]:
        """What part of the work is done, from 0 to 1. Where that is not known, the least."""

    @abc.abstractmethod
    def result(self, state: Any) -> dict[str, Array]:
        """What the host needs to score the runs, with the lanes on the last axis.

        Under "faulty" it flags the lanes in which the policy made an invalid choice.
        """


class Luck(NamedTuple):
    """Each run's three keys, as uint32 arrays of shape [2, runs].

    They depend on the seed, the instance's name and the run number, and not on the policy or the
    problem: so rows can be paired across those.
    """

    instance: Any
    rewards: Any
    policy: Any


def root_key(seed: int, name: str) -> np.ndarray:
    digest = hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()
    return np.frombuffer(digest, dtype="<u4")


def luck_of(root_keys: np.ndarray, runs: np.ndarray) -> Luck:
    purposes = np.arange(len(Luck._fields), dtype=np.uint32)[:, None]
    return Luck(*np.stack(threefry(root_keys, runs.astype(np.uint32)[None], purposes), axis=1))
