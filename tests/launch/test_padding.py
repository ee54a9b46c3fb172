"""Instances with few arms share their compiled code, and their spare arms change nothing."""

import numpy as np
import pytest
from helpers import batched

from jaxbandits.engine import rollout
from jaxbandits.settings import SETTINGS


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("regret", "ucb"),
        ("regret", "tsallis_inf"),
        ("fixed_confidence", "eb_tci"),
        ("fixed_budget", "ugape"),
        ("rested", "rest_sure"),
    ],
)
def test_arm_counts_share_a_compilation_and_match_the_unpadded_policy(run, name, policy):
    setting = SETTINGS[name]
    probe = setting.probe_instances[0]
    instances = [
        {key: (own * 3)[:arms] if type(own) is list else own for key, own in probe.items()}
        | {"name": str(arms)}
        for arms in (4, 5)
    ]
    suite = batched([{"name": policy}], instances, 200, setting.probe_problem, setting=name)
    run(suite | {"instances": instances[1:]})
    before = set(rollout._rollouts)
    padded = np.stack(run(suite).runs["pulls"][:200])
    assert not rollout._rollouts.keys() - before
    plain = type("Plain", (setting.policies[policy],), {"runs_last": True, "unit_free": True})
    own = run(suite | {"instances": instances[:1], "policies": [{"name": plain}]}).runs["pulls"]
    assert (padded == np.stack(own)).all(axis=1).mean() > 0.95
