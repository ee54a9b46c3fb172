"""Reading and checking a design file."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from jaxbandits.errors import InputError
from jaxbandits.kernels.host import require_devices
from jaxbandits.settings.batched.feasibility import schedule
from jaxbandits.settings.batched.goals import MAX_CORRELATED, check_size, has_tolerances
from jaxbandits.settings.batched.model import TimeEffects
from jaxbandits.settings.batched.names import Names
from jaxbandits.settings.batched.objectives import Tolerance
from jaxbandits.settings.batched.problem import BatchedProblem
from jaxbandits.settings.batched.setting import Batched
from jaxbandits.suite.files import plain, read_toml
from jaxbandits.suite.mistakes import Mistakes, blaming
from jaxbandits.suite.plugins import find_class
from jaxbandits.suite.policies import read_components
from jaxbandits.validation import Name, Positive, Spec, one_or_list, parse, per_arm

DesignSource = str | os.PathLike[str] | Mapping[str, Any]


class _DesignProblem(BatchedProblem):
    sigma: Annotated[Any, one_or_list(Positive)] = None


class Options(Spec):
    arms: Annotated[list[Name], Field(min_length=2, max_length=MAX_CORRELATED)]
    time_effects: TimeEffects = "per_arm"
    model: Literal["linear", "logistic"] = "linear"
    confidence: Annotated[float, Field(ge=0.5, le=1 - 1e-9)] = 0.95
    indifference: Tolerance = 0.0
    problem: dict[str, Any]


@dataclass(frozen=True)
class Design:
    source: str
    folder: Path
    options: Options
    problem: BatchedProblem  # with names replaced by numbers
    names: Names
    sigma: np.ndarray | None  # arms by metrics

    @property
    def arms(self) -> list[str]:
        return self.options.arms

    @property
    def logistic(self) -> bool:
        return self.options.model == "logistic"

    @property
    def needs_a_scale(self) -> bool:
        """Whether the design has numbers in a metric's unit, so that the noise must be known."""
        return not self.logistic and (bool(self.problem.priors) or has_tolerances(self.problem))

    def suite_problem(self) -> dict[str, Any]:
        """`[problem]` for a suite in memory, which has no folder in which to find plug-ins."""
        table = {key: value for key, value in self.options.problem.items() if key != "sigma"}

        def found(value: Any, key: str, naming: str) -> Any:
            own = value if isinstance(value, dict) else {naming: value}
            if ":" not in str(own[naming]):
                return value
            base = Batched.components[key].base
            return own | {naming: find_class(own[naming], {}, base, self.folder, key)}

        if "objective" in table:
            table["objective"] = found(table["objective"], "objective", "name")
        if "constraints" in table:
            table["constraints"] = [found(c, "constraints", "kind") for c in table["constraints"]]
        return table


def spelling(name: str) -> str:
    """Names that differ only in their Unicode form, or in outer spaces, are the same."""
    return unicodedata.normalize("NFC", name.strip())


def load_design(source: DesignSource) -> Design:
    require_devices()
    if isinstance(source, Mapping):
        table, shown, folder = plain(source), "design", Path.cwd()
    else:
        table, shown, folder = read_toml(Path(source)), os.fspath(source), Path(source).parent
    with blaming(shown):
        if "setting" in table:
            raise InputError("is a suite, for `jaxbandits run`; a design has `arms` and [problem]")
        options = parse(Options, table)
        _refuse_twins("arms", options.arms)
    mistakes = Mistakes(shown)
    with mistakes.at("problem"):
        parts = read_components(options.problem, Batched.components, folder.absolute())
        given = parse(_DesignProblem, options.problem | parts)
    mistakes.raise_any()
    with blaming(shown):
        arms = len(options.arms)
        names, problem = given.names(arms, options.arms), given.bound(arms, options.arms)
        _refuse_twins("problem.metrics", names.metrics)
        _refuse_twins("problem.segments", names.segments)
        _check(options, problem)
        sigma = _sigma(given, arms)
        schedule(problem, arms)
    return Design(shown, folder.absolute(), options, problem, names, sigma)


def _refuse_twins(key: str, names: Sequence[str]) -> None:
    if len(set(map(spelling, names))) < len(names):
        raise InputError(f"{key}: has the same name twice; give each its own")


def _check(options: Options, problem: BatchedProblem) -> None:
    timed = options.time_effects != "none"
    check_size(problem, len(options.arms), timed)
    if problem.priors:
        for key in ("mean", "sd"):
            problem.prior_table(key, len(options.arms))
    if options.model == "logistic" and not problem.segments:
        raise InputError(
            "model: 'logistic' is for problem.segments; rates need no key without them"
        )
    if timed and problem.batches.max() == 1:
        raise InputError(
            'a batch of one unit cannot tell its arm from its epoch; set time_effects = "none"'
        )


def _sigma(problem: _DesignProblem, arms: int) -> np.ndarray | None:
    if problem.sigma is None:
        return None
    if problem.metric_count == 1:
        return per_arm(problem.sigma, arms, "problem.sigma")[:, None]
    if np.size(problem.sigma) != problem.metric_count:
        raise InputError(f"problem.sigma: should list one for each of {problem.metrics}")
    return np.tile(np.array(problem.sigma, float), (arms, 1))
