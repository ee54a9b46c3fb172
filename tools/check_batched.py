"""Measures the batched policies' regret, and checks it against the project's targets.

    python tools/check_batched.py

Takes a few minutes, and needs the ASOS data. It prints the tables of docs/batched.md.
"""

import resource
import sys
import tempfile

import pandas as pd

import jaxbandits

UNIFORM, RHO = {"name": "uniform"}, {"name": "rho"}
# Arms, epochs and runs for each setting, away from the shape on which the defaults were chosen.
OTHER_SHAPES = [(2, 10, 500), (3, 10, 300), (5, 5, 200), (10, 2, 200), (5, 20, 200), (20, 10, 50)]


def board(suite: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        table = jaxbandits.run(suite, out, progress=False).leaderboard
    return table.set_index(["problem", "variant"])[["ratio", "ratio_low", "ratio_high", "wins"]]


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_string(float_format='{:.3f}'.format, na_rep='-')}\n", flush=True)


def asos() -> dict[str, bool]:
    table = board("asos")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    show(f"The asos suite, with a peak of {peak:.2f} GiB", table)
    small, large = table.loc["batch=10000"], table.loc["batch=100000"]
    return {
        "asos fits in 2 GiB": peak < 2,
        "ignoring time loses to uniform": large.ratio_low["thompson (time_effects=none)"] > 1,
        "rho wins 75% of settings": min(small.wins["rho"], large.wins["rho"]) >= 0.75,
        "rho at batch 10,000: 0.90": small.ratio["rho"] <= 0.90,
        "rho at batch 100,000: 0.82": large.ratio["rho"] <= 0.82,
    }


def other_shapes() -> dict[str, bool]:
    ratios = {}
    for arms, epochs, runs in OTHER_SHAPES:
        suite = {
            "setting": "batched",
            "runs": runs,
            "problem": {"epochs": epochs, "sweep": {"batch": [1000, 30_000, 3_000_000]}},
            "instances": [{"source": "asos", "arms": arms}],
            "policies": [UNIFORM, RHO],
        }
        ratios[arms, epochs] = board(suite).ratio.xs("rho", level="variant")
    show("rho on ASOS, by arms and epochs", pd.DataFrame(ratios).T)
    return {
        f"rho with {arms} arms and {epochs} epochs": row.max() < (1.03 if arms <= 3 else 1)
        for (arms, epochs), row in ratios.items()
    }


def stationary() -> dict[str, bool]:
    models = {"sweep": {"time_effects": ["none", "per_arm"]}}
    suite = {
        "setting": "batched",
        "runs": 200_000,
        "problem": {"epochs": 10, "batch": 100, "prior": {"mean": 0.0, "sd": 0.1}},
        "instances": [{"family": "gaussian", "means": {"draw": "normal", "sd": 0.1, "arms": 10}}],
        "policies": [UNIFORM]
        + [{"name": name} | models for name in ("thompson", "ttts", "myopic", "rho")],
    }
    table = board(suite).loc[""]
    show("Ten stationary arms", table)
    rho, *rivals = (
        table.ratio[f"{name} (time_effects=none)"] for name in ("rho", "thompson", "ttts")
    )
    return {
        "stationary rho: 0.645": rho <= 0.645,
        "rho beats Thompson and top-two": rho < min(rivals),
        "rho with default time effects: 0.78": table.ratio["rho (time_effects=per_arm)"] <= 0.78,
    }


if __name__ == "__main__":
    checks = asos() | other_shapes() | stationary()
    for claim, holds in checks.items():
        print("ok    " if holds else "MISSED", claim)
    sys.exit(not all(checks.values()))
