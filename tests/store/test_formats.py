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
