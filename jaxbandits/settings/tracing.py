"""`record = ["trace"]` on the host, for the settings that pull one arm at a time."""

from typing import Any

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.settings.base import Column, Cost

RECORDS = {"trace": {"trace_arm": Column("int32", 1), "trace_reward": Column("float64", 1)}}
# What a run holds for each pull that it has room for, on the device and the host together.
_FLOATS_PER_PULL = 8
MAX_TRACED_PULLS = 10**7


def room_for(pulls: int, record: tuple[str, ...]) -> int:
    return pulls * ("trace" in record)


def with_room(cost: Cost, pulls: int, record: tuple[str, ...]) -> Cost:
    """Traced runs share no pool, since a refill would copy every lane's trace."""
    if "trace" not in record:
        return cost
    held = cost.held_floats + cost.pooled_floats + _FLOATS_PER_PULL * pulls
    return cost._replace(held_floats=held, pooled_floats=0)


def check_length(key: str, pulls: int, record: tuple[str, ...]) -> None:
    if room_for(pulls, record) > MAX_TRACED_PULLS:
        raise InputError(f'{key}: should be at most {MAX_TRACED_PULLS:,} to record "trace"')


def refuse_schedule(record: tuple[str, ...]) -> None:
    if "trace" in record:
        raise InputError(
            'it draws each phase\'s rewards as one sum, so it has no "trace"; '
            "run it in a suite without `record`"
        )


def columns(result: dict[str, np.ndarray], origin: Any = 0.0, unit: Any = 1.0) -> dict[str, Any]:
    """Masked after each run's last pull."""
    if "arms" not in result:
        return {}
    unmade = result["arms"] < 0
    longest = len(unmade) - unmade.all(axis=1).sum()
    rewards = origin + unit * result["rewards"][:longest].astype(float)
    return {
        "trace_arm": np.ma.array(result["arms"][:longest], mask=unmade[:longest]),
        "trace_reward": np.ma.array(rewards, mask=unmade[:longest]),
    }
