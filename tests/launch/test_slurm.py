"""On a real Slurm, which tools/with_slurm.sh starts. No test submits to anyone's cluster."""

import os
import subprocess
import time

import pandas as pd
import pytest

import jaxbandits

pytestmark = pytest.mark.skipif(
    not os.environ.get("JAXBANDITS_TEST_SLURM"),
    reason="needs a Slurm of its own; run the tests through tools/with_slurm.sh",
)

SUITE = """\
setting = "regret"
runs = 600
problem = { horizon = 20 }
instances = [{ family = "bernoulli", means = [0.3, 0.6, 0.45] }]
policies = [{ name = "gated:Greedy" }]
"""
# In task 1's first life, chunks after the first wait for a signal. So it is always caught mid-way.
PLUGIN = """\
import os, pathlib, jaxbandits

class Greedy(jaxbandits.IndexPolicy):
    def index(self, arms, t):
        return arms.mean

if os.environ.get("SLURM_ARRAY_TASK_ID") == "1" and not os.environ.get("SLURM_RESTART_COUNT"):
    from concurrent.futures import CancelledError
    from jaxbandits.launch import workers

    def gated(suite, chunk, devices, stop, finish=workers._finish, calls=[]):
        calls.append(chunk)
        if len(calls) == 1:
            return finish(suite, chunk, devices, stop)
        pathlib.Path(__file__).with_name("waiting").touch()
        stop.wait()
        raise CancelledError

    workers._finish = gated
"""


def slurm(*words):
    return subprocess.check_output(words, text=True).strip()


def test_an_array_with_a_preempted_task_gives_the_same_rows(run, tmp_path, monkeypatch):
    def wait_until(condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline, [log.read_text() for log in out.glob("slurm/*.out")]
            time.sleep(0.2)

    suite, out = tmp_path / "it's $x.toml", tmp_path / '100%j "of" $HOME\'s'
    suite.write_text(SUITE)
    (tmp_path / "gated.py").write_text(PLUGIN)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    comment = 'it\'s a \\ "test" # $x'
    job = jaxbandits.submit(suite, out, shards=2, time=30, cpus=1, slurm={"comment": comment})
    task = f"{job.array_id}_1"
    try:
        wait_until((tmp_path / "waiting").exists)
        assert slurm("squeue", "-h", "-j", task, "-o", "%k") == comment
        assert jaxbandits.status(out)["state"][1] == "running"
        slurm("scancel", "--signal=USR2", task)
        wait_until(lambda: slurm("squeue", "-h", "-j", task, "-o", "%T") == "PENDING")
        stopped = jaxbandits.status(out).iloc[1]
        assert 0 < stopped["done"] < stopped["runs"] and not (out / "report.html").exists()
        expected = run(suite).runs
        wait_until(lambda: not slurm("squeue", "-h", "-j", f"{job.array_id},{job.report_id}"))
    finally:
        slurm("scancel", job.report_id, job.array_id)
    assert "Restarts=1" in slurm("scontrol", "show", "job", task)
    logs = {path.name: path.read_text() for path in (out / "slurm").iterdir()}
    assert set(logs) == {f"{one}_0_log.out" for one in (f"{job.array_id}_0", task, job.report_id)}
    assert logs[f"{task}_0_log.out"].count("runs to do") == 2
    assert not list(tmp_path.glob("state/*/slurm/*"))
    results = jaxbandits.Results(out)
    resumed = [one["runs"] for one in results.manifest["timings"] if one["shard"] == "1/2"]
    assert resumed[-1] == stopped["missing"] and "Incomplete" not in results.report_path.read_text()
    rows = pd.read_parquet(out / "runs").sort_values("run", ignore_index=True)
    pd.testing.assert_frame_equal(rows, expected, check_exact=True)
