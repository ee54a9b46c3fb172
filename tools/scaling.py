"""Times a pull, on one core, as the arms and the horizon grow, and shows the peak memory.

python tools/scaling.py [POLICY ...]
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

# Arms, horizon and runs.
SHAPES = [
    (10, 10**4, 2048),
    (10, 10**6, 256),
    (100, 10**4, 256),
    (1000, 10**4, 64),
    (10_000, 20_000, 4),
]


def measure(policy: str, arms: int, horizon: int, runs: int) -> dict[str, object]:
    import jaxbandits

    suite = {
        "setting": "regret",
        "runs": runs,
        "problem": {"horizon": horizon},
        "instances": [{"family": "bernoulli", "means": {"draw": "uniform", "arms": arms}}],
        "policies": [{"name": policy}],
    }
    with tempfile.TemporaryDirectory() as out:
        (timing,) = jaxbandits.run(suite, out, progress=False).manifest["timings"]
    return {
        "policy": policy,
        "arms": arms,
        "horizon": horizon,
        "ns_per_arm_and_pull": round(
            timing["simulate_cpu_seconds"] * 1e9 / (arms * horizon * runs), 2
        ),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    # A process for each, so that one's peak memory is not the next one's.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for policy in sys.argv[1:] or ["ucb", "kl_ucb", "thompson"]:
            for shape in SHAPES:
                print(json.dumps(pool.submit(measure, policy, *shape).result()), flush=True)
