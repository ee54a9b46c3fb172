import numpy as np
import pandas as pd
import pytest
from helpers import TRACE, assert_mean, real_data, regret

import jaxbandits
from jaxbandits.suite.load import load_suite
from jaxbandits.suite.shipped import shipped_suites
from jaxbandits.suite.sources.datasets import DATASETS

RATINGS = 'caption,Funny,unfunny,so so\n"Two\nlines",2,5,3\nOther,4,2,4\nSafe,0,0,7\n'
SCORES = {"unfunny": 0.0, "so_so": 0.5, "funny": 1.0}


def source(tmp_path, kind, text, **keys):
    (tmp_path / "data.csv").write_text(text)
    return {"source": kind, "path": str(tmp_path / "data.csv"), **keys}


def test_ratings_become_finite_laws(run, tmp_path):
    results = run(
        regret(instances=[source(tmp_path, "ratings", RATINGS, scores=SCORES)], horizon=30)
    )
    np.testing.assert_allclose(results.runs["regret"], 10 * (0.25 + 0.1))
    assert results.bounds["lai_robbins"][0] == pytest.approx(
        0.25 / 0.180122 + 0.1 / np.log(1.25), rel=1e-5
    )
    assert results.bounds["instance"][0] == "data"


def test_observations_are_resampled_arm_by_arm(run, tmp_path):
    amounts = np.arange(40) ** 1.5
    text = "Group,Spend\n" + "".join(f"NA,{x}\n007,{x % 7}\n" for x in amounts)
    keys = {"arm_column": "group", "outcome_column": "spend", "range": [0, 300]}
    results = run(
        regret(instances=[source(tmp_path, "observations", text, **keys)], runs=400, **TRACE)
    )
    assert results.manifest["instances"][0]["arms"] == ["NA", "007"]
    rewards = np.stack(results.runs["trace_reward"])
    values, counts = np.unique(rewards[:, ::2], return_counts=True)
    np.testing.assert_allclose(values, amounts, rtol=1e-6)
    np.testing.assert_allclose(counts, 500, atol=4 * 500**0.5)
    assert_mean(rewards[:, 1::2].ravel(), (amounts % 7).mean())
    np.testing.assert_allclose(results.runs["regret"], 50 * (amounts - amounts % 7).mean())


def test_observations_agree_with_the_same_finite_law_and_notice_a_changed_file(run, tmp_path):
    rows = {10: [0] * 2 + [0.5] * 4 + [1] * 4, 2: [0] * 5 + [0.5] * 3 + [1] * 2}
    text = "arm,outcome\n" + "".join(f"{arm},{x}\n" for arm, values in rows.items() for x in values)
    suite = regret([{"name": "imed"}], [source(tmp_path, "observations", text)])
    results = run(suite)
    assert results.manifest["instances"][0]["arms"] == ["2", "10"]
    assert results.bounds["lai_robbins"][0] == pytest.approx(0.25 / 0.180122, rel=1e-5)
    (tmp_path / "data.csv").write_text(text + "2,1\n")
    with pytest.raises(jaxbandits.InputError, match=r"data file .* has changed"):
        run(suite, results.folder.path)


@pytest.mark.parametrize(
    ("kind", "text", "keys", "message"),
    [
        (
            "ratings",
            RATINGS.replace("4,2", "4,-2"),
            {"scores": SCORES},
            "row 3, column 'unfunny': '-2' should be a count",
        ),
        ("ratings", RATINGS.replace("7", "0"), {"scores": SCORES}, "row 4.*no ratings"),
        (
            "ratings",
            RATINGS,
            {"scores": {"funny": 3, "so so": 1}},
            "scores: 3 is outside the range",
        ),
        ("ratings", RATINGS, {"scores": {"hilarious": 1}}, "no header with the column 'hilarious'"),
        (
            "observations",
            "arm,outcome\na,0\nb,25\n",
            {},
            "row 3.*'25' is outside the range.*set range",
        ),
        ("observations", "arm,outcome\na,0\nb,1\n", {"arms": ["a"]}, "row 3.*'b' is not among"),
        ("ratings", RATINGS + "Total,6,7,14\n", {"scores": SCORES}, "row 5.*totals all the others"),
        ("observations", "arm,outcome\nab,0\nAB,1\n", {}, "row 3.*looks like the arm 'ab'"),
        ("observations", "arm,outcome\na,\uff11\n", {}, "row 2.*is not a number"),
        ("observations", "arm,outcome\na,0\n", {"arms": ["a", "c"]}, "'c' has no rows"),
    ],
)
def test_bad_data_name_the_row(tmp_path, kind, text, keys, message):
    with pytest.raises(jaxbandits.InputError, match=message):
        load_suite(regret(instances=[source(tmp_path, kind, text, **keys)]))


@pytest.mark.parametrize("name", ["data.xlsx", "data.csv.gz"])
def test_sources_read_workbooks_and_count_the_rows_that_they_leave_out(tmp_path, caplog, name):
    rows = pd.DataFrame({"dataset": 3, "learner": list("aabb"), "train_size": [8, 16] * 2})
    rows = rows.assign(seed=0, error=[0.5, 0.25, "#DIV/0!", 0.125])
    (rows.to_excel if name.endswith("x") else rows.to_csv)(tmp_path / name)
    instances = [{"source": "curves", "path": str(tmp_path / name), "only": ["3"]}]
    suite = regret([{"name": "uniform"}], instances) | {"setting": "rested"}
    assert load_suite(suite).jobs and "row 4 is left out" in caplog.text


def test_the_large_contest_runs_and_favours_no_rank(run):
    real_data(DATASETS["caption-651"].file)
    scores = {"unfunny": 0.0, "somewhat_funny": 0.5, "funny": 1.0}
    contest = {"source": "ratings", "dataset": "caption-651", "scores": scores}
    rows = run(regret([{"name": "kl_ucb_switch"}], [contest], 2, 12_000, **TRACE)).runs
    assert np.stack(rows["pulls"]).shape == (2, 9250) and np.stack(rows["pulls"]).min() == 1
    # The file is in rank order, and the first pulls must not be.
    assert_mean(np.stack(rows["trace_arm"])[:, :500].ravel(), 9249 / 2)


@pytest.mark.parametrize("name", shipped_suites())
def test_shipped_suites_are_valid(name):
    if "source =" in shipped_suites()[name].read_text():
        for dataset in DATASETS.values():
            real_data(dataset.file)
    assert load_suite(name).jobs
