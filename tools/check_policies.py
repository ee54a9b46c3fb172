"""Runs `check_policy` on every built-in policy, in every family that it applies to.

python tools/check_policies.py
"""

import jaxbandits
from jaxbandits.settings import SETTINGS

if __name__ == "__main__":
    for setting in SETTINGS.values():
        for name, policy in setting.policies.items():
            print(
                setting.name, name, ", ".join(jaxbandits.check_policy(policy)), sep="\t", flush=True
            )
