"""Runs `check_policy` on every built-in policy and family, and checks that padding is harmless.

python tools/check_policies.py [SETTING ...]

Batched policies that integrate get other Sobol points when padded, which moves a share by up to
about 2%. tests/launch/test_padding.py compares planners on the same points.
"""

import sys
import tempfile

import numpy as np

import jaxbandits
from jaxbandits.settings import SETTINGS

RUNS = 4000


def shift_from_padding(setting, policy, instance) -> float:
    """The largest change in an arm's mean pulls, in standard errors, on six arms padded to ten."""
    six = {
        key: (value + value[::2] + value[:1]) if type(value) is list and key != "support" else value
        for key, value in instance.items()
    }
    unpadded = type("Unpadded", (policy,), {"unit_free": True})
    suite = {"setting": setting.name, "runs": RUNS, "problem": setting.probe_problem}
    suite |= {"instances": [six], "policies": [{"name": policy}, {"name": unpadded}]}
    with tempfile.TemporaryDirectory() as out:
        pulls = np.stack(jaxbandits.run(suite, out, progress=False).runs["pulls"])
    pulls = pulls.reshape(2, RUNS, -1)
    error = np.sqrt(pulls.var(axis=1).sum(axis=0) / RUNS)
    return (np.abs(np.diff(pulls.mean(axis=1), axis=0)) / (error + 1e-9)).max()


if __name__ == "__main__":
    for setting in map(SETTINGS.get, sys.argv[1:] or SETTINGS):
        for name, policy in setting.policies.items():
            families = jaxbandits.check_policy(policy)
            probes = [one for one in setting.probe_instances if one["family"] in families]
            shift = max(shift_from_padding(setting, policy, one) for one in probes)
            print(setting.name, name, ", ".join(families), f"{shift:.1f} SE", sep="\t", flush=True)
