"""Measures what docs/clusters.md says of scale, through the command line. Needs Linux.

    python tools/check_scale.py [CHECK ...]

Exits with 1 if a target is missed. `time_limit` runs only through tools/with_slurm.sh.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import jaxbandits

ARMS = 'instances = [{ family = "bernoulli", means = [0.3, 0.21, 0.2, 0.19, 0.18] }]\n'
SUITES = {
    "regret": 'setting = "regret"\nruns = 6000\nproblem = { horizon = 10_000 }\n'
    'policies = [{ name = "ucb" }, { name = "thompson" }]\n',
    "fixed_confidence": 'setting = "fixed_confidence"\nruns = 12_000\nproblem = { delta = 0.1 }\n'
    'policies = [{ name = "eb_tci" }]\n',
    "batched": 'setting = "batched"\nruns = 250_000\nproblem = { epochs = 10, batch = 100 }\n'
    'policies = [{ name = "uniform" }, { name = "rho" }]\n',
    "short": 'setting = "regret"\nruns = 4_000_000\nproblem = { horizon = 100 }\n'
    'policies = [{ name = "ucb" }]\n',
}
TIMED = ("regret", "fixed_confidence", "batched")


class Run:
    """`jaxbandits run` on one of the suites, started at once."""

    def __init__(self, name: str, out: Path, *options: object, cores: list[int] | None = None):
        suite, self.out = out.with_name(f"{name}.toml"), out
        if not suite.exists():
            suite.write_text(SUITES[name] + ARMS)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "jaxbandits", "run", suite, "--out", out, *map(str, options)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        )
        self.began = time.perf_counter()

    def finish(self) -> dict[str, float]:
        """The manifest's last timing, with the whole command's time and peak memory."""
        _, status, usage = os.wait4(self.process.pid, 0)
        if status:
            sys.exit(f"failed: {self.process.args}")
        timings = json.loads((self.out / "manifest.json").read_text())["timings"]
        whole = {"seconds": time.perf_counter() - self.began, "mib": usage.ru_maxrss / 1024}
        return (timings[-1] if timings else {}) | whole

    def until_simulating(self) -> None:
        while not any(self.out.glob(".writers/writer.*")) and self.process.poll() is None:
            time.sleep(0.01)


def rows(out: Path) -> pd.DataFrame:
    table = pd.read_parquet(out / "runs").sort_values(["variant", "run"], ignore_index=True)
    return table.assign(pulls=table["pulls"].map(tuple))


def cores(scratch: Path, names: tuple[str, ...] = (*TIMED, "short")) -> bool:
    """Two cores against one, as the median of three tries."""

    def seconds(name: str, count: int) -> float:
        out = Path(tempfile.mkdtemp(dir=scratch))
        return Run(name, out, cores=allowed[:count]).finish()["simulate_seconds"]

    allowed, ratios = sorted(os.sched_getaffinity(0)), {}
    for name in names:
        tries = sorted(round(seconds(name, 1) / seconds(name, 2), 2) for _ in range(3))
        ratios[name] = tries[1]
        print(f"{name}: two cores are {tries[1]} times as fast as one, of {tries}")
    return min(ratios.values()) >= 1.7


def size(scratch: Path) -> bool:
    """Ten million runs against one million."""
    each = []
    for runs in (10**6, 10**7):
        done = Run("short", out := scratch / str(runs), "--runs", runs).finish()
        files = sum(path.is_file() for path in out.rglob("*"))
        each.append(done["simulate_seconds"] / runs * 1e6)
        print(
            f"{runs:,} runs: {each[-1]:.2f} µs a run, {done['seconds']:.1f} s in all, "
            f"{done['mib']:.0f} MiB, {files} files"
        )
    return done["mib"] < 1536 and files <= 300 and each[1] <= 1.15 * each[0]


def balance(scratch: Path) -> bool:
    """The slowest of three shards against their mean."""
    ratios = []
    for name in TIMED:
        shards = (Run(name, scratch / name, "--shard", f"{i}/3").finish() for i in range(3))
        seconds = [shard["simulate_cpu_seconds"] for shard in shards]
        ratios.append(max(seconds) * 3 / sum(seconds))
        print(f"{name}: {seconds} CPU seconds, the slowest {ratios[-1]:.2f} times the mean")
    return max(ratios) <= 1.2


def signals(scratch: Path) -> bool:
    """How long stopping takes."""
    delays = []
    for name in TIMED:
        for stop in (signal.SIGINT, signal.SIGTERM):
            run = Run(name, scratch / f"{name}-{stop.name}", "--runs", 10**8)
            run.until_simulating()
            time.sleep(3)
            began = time.perf_counter()
            run.process.send_signal(stop)
            run.process.wait()
            delays.append(time.perf_counter() - began)
            kept = len(pd.read_parquet(run.out / "runs", columns=["run"]))
            print(f"{name}, {stop.name}: stopped in {delays[-1]:.2f} s, {kept:,} runs kept")
    return max(delays) < 5


def kills(scratch: Path) -> bool:
    """Rival processes with clashing shards, killed at random and started again."""
    options, out, rng = ("--runs", 4_000_000), scratch / "killed", random.Random(0)
    Run("short", scratch / "whole", *options).finish()
    for _ in range(4):
        shards = [rng.choice(["0/1", "0/2", "1/2", "1/3"])] * 2 + ["2/3"]
        runs = [Run("short", out, *options, "--shard", shard) for shard in shards]
        time.sleep(4)
        for run in runs:
            time.sleep(rng.uniform(0, 2))
            run.process.kill()
            run.process.wait()
        print(f"killed shards {shards}, leaving {len(list(out.glob('runs/part-*')))} parts")
    for run in [Run("short", out, *options) for _ in range(2)]:
        run.finish()
    return rows(out).equals(rows(scratch / "whole"))


def lowering(_: Path) -> bool:
    """Every policy's rollout, for CUDA and TPU."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from every_setting import SETTINGS, lowered, probe

    wide = []
    for name, setting in SETTINGS.items():
        suites = list(filter(None, (probe(setting, policy) for policy in setting.policies)))
        wide += [suite["policies"] for suite in suites if "f64>" in lowered(suite)]
        print(f"{name}: {len(suites)} of {len(setting.policies)} policies lower; float64: {wide}")
    return not wide


def time_limit(scratch: Path) -> bool:
    """A shard too long for its time limit requeues itself twice, and keeps its runs each time."""

    def slurm(*words: object) -> str:
        return subprocess.check_output(list(map(str, words)), text=True).strip()

    if not os.environ.get("JAXBANDITS_TEST_SLURM"):
        sys.exit("time_limit needs a Slurm of its own; run it through tools/with_slurm.sh")
    os.environ["XDG_STATE_HOME"] = str(scratch)
    (suite := scratch / "regret.toml").write_text(SUITES["regret"] + ARMS)
    out, deadline, kept = scratch / "out", time.monotonic() + 240, [0]
    job = jaxbandits.submit(suite, out, shards=1, runs=10**8, time=1, cpus=1)
    try:
        while len(kept) < 3 and time.monotonic() < deadline:
            time.sleep(0.5)
            if f"Restarts={len(kept)} " in slurm("scontrol", "show", "job", job.array_id):
                kept.append(int(jaxbandits.status(out)["done"].sum()))
    finally:
        slurm("scancel", job.report_id, job.array_id)
        while slurm("squeue", "--noheader"):
            time.sleep(0.5)
    log = (out / "slurm" / f"{job.array_id}_0_log.out").read_text()
    print(f"{log}Runs kept at each requeue: {kept[1:]}")
    doubled = rows(out).duplicated(["variant", "run"]).any()
    return len(kept) == 3 and kept == sorted(set(kept)) and not doubled and "Traceback" not in log


CHECKS = {
    check.__name__: check for check in (cores, size, balance, signals, kills, lowering, time_limit)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    names = parser.parse_args().checks or [name for name in CHECKS if name != "time_limit"]
    if unknown := set(names) - set(CHECKS):
        parser.error(f"unknown check {unknown.pop()!r}")
    met = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(CHECKS[name](Path(scratch)))
        print(f"{name}: {'met' if met[-1] else 'MISSED'}", flush=True)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
