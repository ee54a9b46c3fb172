import shutil
from pathlib import Path

import jaxbandits


def test_a_folder_of_format_1_opens_whole(tmp_path):
    results = jaxbandits.report(
        shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "r")
    )
    assert results.runs["regret"].tolist() == [1.5] * 4 + [3.0] * 4
    assert results.summary["horizon"].tolist() == [6, 12] and not results.shortfall
    assert results.curves["regret_mean"].iloc[-1] == 3 and len(results.bounds) == 2


def test_a_folder_of_format_1_resumes_in_shards(run, tmp_path, monkeypatch):
    # The methods have been revised since, which is no matter of the format.
    monkeypatch.setattr("jaxbandits.settings.regret.setting.Regret.revision", 1)
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "r")
    assert jaxbandits.status(folder)["state"].tolist() == ["done"]
    suite = jaxbandits.Results(folder).manifest["suite"]
    for shard in ("0/2", "1/2"):
        results = run(suite, folder, runs=6, shard=shard)
    assert sum(timing["runs"] for timing in results.manifest["timings"][1:]) == 4
    assert results.runs["regret"].tolist() == [1.5] * 6 + [3.0] * 6
