"""Instances with few arms share their compiled code, and their spare arms change nothing."""

import numpy as np
import pytest
from helpers import PAIRS, batched, confidence

from jaxbandits.engine import rollout
from jaxbandits.settings import SETTINGS
from jaxbandits.solvers import maxima

pytestmark = pytest.mark.usefixtures("drafts")

LIMITS = [
    {"kind": "coverage", "min_share": 0.05},
    {"kind": "budget", "costs": {"1": 1.0}, "total": 40},
]


def unpadded(policy):
    return type("Plain", (policy,), {"unit_free": True})


@pytest.fixture
def same_points(monkeypatch):
    """Sobol points are scrambled afresh for each number of arms. These are not."""
    points = maxima.normal_points
    for module in (
        "solvers.maxima",
        "settings.batched.program",
        "settings.batched.policies.planners",
    ):
        monkeypatch.setattr(
            f"jaxbandits.{module}.normal_points", lambda arms, *more: points(5, *more)[:, :arms]
        )
    monkeypatch.setattr(rollout, "_rollouts", {})


def compare_with_unpadded(run, name, policy, problem):
    setting = SETTINGS[name]
    probe = setting.probe_instances[0]
    instances = [
        {key: (own * 3)[:arms] if type(own) is list else own for key, own in probe.items()}
        | {"name": str(arms), "arms": list(map(str, range(arms)))}
        for arms in (4, 5)
    ]
    suite = batched([policy], instances, 200, setting.probe_problem | problem, setting=name)
    run(suite | {"instances": instances[1:]})
    before = set(rollout._rollouts)
    padded = np.stack(run(suite).runs["pulls"][:200])
    assert not rollout._rollouts.keys() - before
    plain = policy | {"name": unpadded(setting.policies[policy["name"]])}
    own = run(suite | {"instances": instances[:1], "policies": [plain]}).runs["pulls"]
    assert (padded == np.stack(own)).all(axis=1).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "policy", "problem"),
    [
        ("regret", "ucb", {}),
        ("regret", "tsallis_inf", {}),
        ("fixed_confidence", "eb_tci", {}),
        (
            "fixed_confidence",
            "saddle_point",
            {"question": {"name": "robust_best", "groups": PAIRS}},
        ),
        ("fixed_budget", "ugape", {}),
        ("rested", "rest_sure", {}),
    ],
)
@pytest.mark.slow
def test_arm_counts_share_a_compilation_and_match_the_unpadded_policy(run, name, policy, problem):
    compare_with_unpadded(run, name, {"name": policy}, problem)


@pytest.mark.parametrize(
    ("time_effects", "problem"),
    [("per_arm", {}), ("none", {"objective": {"name": "top_k", "k": 2}, "constraints": LIMITS})],
)
@pytest.mark.slow
def test_so_do_planners(run, same_points, time_effects, problem):
    compare_with_unpadded(run, "batched", {"name": "rho", "time_effects": time_effects}, problem)


def test_mirror_ascent_never_comes_to_owe_a_spare_arm_a_pull(run, monkeypatch):
    # With the true least weight that took some 700,000 pulls.
    monkeypatch.setattr("jaxbandits.settings.confidence.policies.games._LEAST_WEIGHT", 1e-2)
    monkeypatch.setattr(rollout, "_rollouts", {})
    tied = {"family": "gaussian", "means": [0, 0]}
    rows = run(confidence([{"name": "mirror_ascent"}], [tied], delta=1e-9, max_pulls=500)).runs
    assert (np.stack(rows["pulls"]).sum(axis=1) == 500).all()
