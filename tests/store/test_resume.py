import errno
import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import GAUSSIAN, UNIFORM, batched, snapshot

import jaxbandits
from jaxbandits import InputError
from jaxbandits.store import writer

ELIMINATION = {"name": "successive_elimination"}
SUITE = batched([UNIFORM, ELIMINATION])


def computed(results):
    return [timing["runs"] for timing in results.manifest["timings"]]


def as_pandas_reads(folder):
    rows = pd.read_parquet(folder / "runs")
    return rows.sort_values(list(rows.columns[: rows.columns.get_loc("pulls")]), ignore_index=True)


def assert_same(results, fresh):
    pd.testing.assert_frame_equal(
        as_pandas_reads(results.folder.path), as_pandas_reads(fresh.folder.path)
    )
    for table in ("runs", "summary", "curves"):
        pd.testing.assert_frame_equal(getattr(results, table), getattr(fresh, table))


def test_more_runs_policies_and_instances_add_only_what_is_new(run, tmp_path):
    run(batched(), tmp_path / "r", runs=20)
    grown = batched([ELIMINATION, UNIFORM], [GAUSSIAN | {"name": "other"}, GAUSSIAN])
    results = run(grown, tmp_path / "r")
    assert computed(results) == [20, 180]
    assert_same(results, run(grown))


def test_a_finished_suite_computes_nothing_and_fewer_runs_lose_nothing(run, tmp_path):
    run(SUITE, tmp_path)
    before = snapshot(tmp_path / "runs")
    results = run(SUITE, tmp_path, runs=10)
    assert computed(results) == [100] and snapshot(tmp_path / "runs") == before
    assert len(results.runs) == 100 and not results.shortfall


def test_a_suite_that_gains_a_sweep_and_a_label_keeps_its_rows_under_one_schema(run, tmp_path):
    run(SUITE, tmp_path / "r")
    policies = [UNIFORM | {"label": "A/B"}, ELIMINATION | {"sweep": {"delta": [0.5, 0.05]}}]
    swept = batched(policies, problem={"epochs": 4, "sweep": {"batch": [30, 60]}})
    results = run(swept, tmp_path / "r")
    assert computed(results) == [100, 200]
    assert_same(results, run(swept))
    schemas = [pq.read_schema(path) for path in (tmp_path / "r" / "runs").iterdir()]
    assert len(schemas) == 2 and schemas[0].equals(schemas[1])
    rows = as_pandas_reads(tmp_path / "r")
    assert (rows["delta"].isna() == (rows["policy"] == "A/B")).all()


CHANGES = [
    (SUITE | {"seed": 1}, "seed was 0 and is now 1"),
    (SUITE | {"record": ["allocation"]}, "record was"),
    (SUITE | {"problem": {"epochs": 4, "batch": 61}}, "changed or removed"),
    (SUITE | {"instances": [GAUSSIAN | {"sigma": 2}]}, "on 'three'"),
    (SUITE | {"policies": [UNIFORM, ELIMINATION | {"delta": 0.1}]}, "'successive_elimination' on"),
    (SUITE | {"policies": [UNIFORM]}, "'successive_elimination' on"),
]


@pytest.mark.parametrize(("changed", "cause"), CHANGES)
def test_a_changed_suite_is_refused_or_sets_the_old_rows_aside(run, tmp_path, changed, cause):
    folder = tmp_path / "r"
    old, before = run(SUITE, folder).runs, snapshot(folder)
    with pytest.raises(InputError, match=cause):
        run(changed, folder)
    assert snapshot(folder) == before
    assert_same(run(changed, folder, set_aside=True), run(changed))
    (aside,) = (folder / "set-aside").iterdir()
    pd.testing.assert_frame_equal(jaxbandits.Results(aside).runs, old)


def test_an_interrupted_run_keeps_its_work_and_says_what_is_missing(run, tmp_path, monkeypatch):
    add = writer.PartWriter.add

    def add_then_stop(self, *chunk):
        add(self, *chunk)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(writer.PartWriter, "add", add_then_stop)
        patch.setattr("jaxbandits.launch.workers.worker_count", lambda: 1)
        with pytest.raises(KeyboardInterrupt):
            run(SUITE, tmp_path / "r")
    partial = jaxbandits.report(tmp_path / "r")
    assert "50 of 100 runs are missing (50 of 'successive_elimination')" in partial.shortfall
    assert "50 of 100 runs are missing" in partial.report_path.read_text()
    assert_same(run(SUITE, tmp_path / "r"), run(SUITE))


def test_a_failed_write_leaves_no_part(run, tmp_path, monkeypatch):
    run(batched(), tmp_path)
    write_table = pq.write_table

    def full_disk(table, stream, **options):
        if "run" not in table.column_names:
            return write_table(table, stream, **options)
        stream.write(b"PAR1")
        raise OSError(errno.ENOSPC, "")

    with monkeypatch.context() as patch:
        patch.setattr(pq, "write_table", full_disk)
        with pytest.raises(OSError, match=r"No space left.*make room"):
            run(SUITE, tmp_path)
    assert len(list((tmp_path / "runs").iterdir())) == 1
    assert len(run(SUITE, tmp_path).runs) == 100


def test_damaged_doubled_and_deleted_parts(run, tmp_path):
    folder = tmp_path / "r"
    run(SUITE, folder, runs=20)
    run(SUITE, folder)
    part = min((folder / "runs").iterdir())
    twin = shutil.copy(part, part.with_name("copy.parquet"))
    with pytest.raises(InputError, match="hold the same runs"):
        jaxbandits.Results(folder)
    twin.unlink()
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{part.name}: is missing, damaged"):
        run(SUITE, folder)
    part.unlink()
    assert_same(run(SUITE, folder), run(SUITE))


@pytest.mark.parametrize("shard", [None, "1/2"])
def test_a_part_without_its_curves_is_refused_before_any_work(run, tmp_path, shard):
    run(SUITE, tmp_path, shard="0/2")
    (curves,) = (tmp_path / "curve-parts").iterdir()
    curves.write_bytes(curves.read_bytes()[:-100])
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=f"{curves.name}: is missing, damaged"):
        run(SUITE, tmp_path, shard=shard)
    assert snapshot(tmp_path) == before


def test_a_shard_does_not_resume_an_edited_policy(run, tmp_path):
    def write(index):
        (tmp_path / "sharded_plugin.py").write_text(
            "import jaxbandits\n"
            "class Mine(jaxbandits.IndexPolicy):\n"
            f"    def index(self, arms, t): return {index}\n"
        )

    (tmp_path / "s.toml").write_text(
        'setting = "regret"\nruns = 4\nproblem = { horizon = 9 }\n'
        'instances = [{ family = "bernoulli", means = [0.3, 0.6] }]\n'
        'policies = [{ name = "sharded_plugin:Mine" }]\n'
    )
    write("arms.mean")
    run(tmp_path / "s.toml", tmp_path / "r", shard="0/2")
    write("-arms.mean")
    with pytest.raises(InputError, match="changed or removed"):
        run(tmp_path / "s.toml", tmp_path / "r", shard="1/2")


@pytest.mark.parametrize("name", ["jobs.parquet", "bounds.parquet", "runs/*", "curve-parts/*"])
def test_a_file_that_lacks_a_column_is_named(run, tmp_path, name):
    run(SUITE, tmp_path)
    (path,) = tmp_path.glob(name)
    table = pq.read_table(path)
    pq.write_table(table.remove_column(table.num_columns - 1 if "runs" in name else 0), path)
    with pytest.raises(InputError, match=f"{path.name}: is missing"):
        results = jaxbandits.Results(tmp_path)
        _ = results.runs, results.curves, results.bounds


def test_an_edited_manifest_opens_or_is_called_damaged(run, tmp_path):
    manifest = run(SUITE, tmp_path).manifest
    (tmp_path / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8-sig")
    assert jaxbandits.Results(tmp_path).manifest == manifest
    for key in ("runs", "problems", "columns", "timings"):
        (tmp_path / "manifest.json").write_text(json.dumps(manifest | {key: None}))
        with pytest.raises(InputError, match=r"manifest\.json: is damaged"):
            run(SUITE, tmp_path)


@pytest.mark.parametrize("out", ["~/r", "file:r", "caf\udce9"])
def test_a_folder_is_read_where_it_was_written(run, tmp_path, monkeypatch, out):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert len(run(SUITE, out).runs) == jaxbandits.status(out)["done"].sum() == 100
    assert [path.name for path in tmp_path.iterdir()] == [out.removeprefix("~/")]


@pytest.mark.parametrize("name", ["tables/leaderboard.tex", "figures/index.json"])
def test_a_papers_own_tables_and_figures_are_not_overwritten(run, tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text("[]")
    with pytest.raises(InputError, match=f"has {name} but no manifest"):
        run(SUITE, tmp_path)
    assert snapshot(tmp_path) == {tmp_path / name: b"[]"}


def test_other_peoples_files_are_not_overwritten(run, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"has report\.html but no manifest"):
        run(SUITE, tmp_path)
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(InputError, match="not a jaxbandits manifest"):
        run(SUITE, tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade jaxbandits"):
        run(SUITE, tmp_path)
    assert len(snapshot(tmp_path)) == 2
