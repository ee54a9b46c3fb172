"""Data that would give a false winner, and honest data that look a little like them."""

import numpy as np
import pandas as pd
import pytest
from live_tests import ARMS, FLAT, as_meant, design, drawn, stacked, summaries

import jaxbandits
from jaxbandits import InputError
from jaxbandits.live.design import load_design
from jaxbandits.live.observed import read_observed


def follow(table, rates, split, epochs, seed=0):
    """The rows of a test in which `split` turns each advised batch into the one that ran."""
    rng, counts, means, found = np.random.default_rng(seed), [], [], jaxbandits.plan(table)
    for _ in range(epochs):
        counts.append(split(found.arms["units"].to_numpy(), rng))
        means.append(rng.binomial(counts[-1], rates) / np.maximum(counts[-1], 1))
        found = jaxbandits.plan(table, summaries(counts, means))
    return summaries(counts, means), found


def in_percent(units, rng):
    percent = np.round(100 * units / units.sum())
    return rng.multinomial(int(units.sum() * rng.uniform(0.7, 1.3)), percent / percent.sum())


@pytest.mark.parametrize("batch", [500, 40_000, 10**7])
def test_advice_that_is_followed_in_whole_percent_raises_no_alarm(batch):
    for seed in range(4):
        rates = 0.1 + np.random.default_rng(seed).normal(size=3 + seed % 3) * batch**-0.5 / 2
        assert follow(design(len(rates), batch=batch), rates, in_percent, 4, seed)[1].trusted


def test_advice_that_no_one_epoch_tells_from_equal_shares_raises_no_alarm():
    table = design(3, epochs=12, batch=300)
    for seed in range(3):
        assert follow(table, [0.1, 0.1, 0.12], in_percent, 12, seed)[1].trusted


def test_a_steady_loss_shows_without_a_stated_share():
    found = jaxbandits.plan(design(3, batch=24_000), drawn([[8000, 8000, 7200]] * 4, 0.03))
    assert not found.trusted and "up to epoch 4, C has about" in found.notes[0]


def test_an_arm_may_have_been_retired_for_a_while():
    table, rates, first = design(4), [0.029, 0.032, 0.031, 0.036], [10_000] * 4
    paused = jaxbandits.plan(table | {"retired": ["D"]}, summaries(first, rates)).arms["units"]
    resumed = jaxbandits.plan(table, summaries([first, paused], rates))
    later = jaxbandits.plan(table, summaries([first, paused, resumed.arms["units"]], rates))
    assert resumed.trusted and later.trusted


def test_traffic_that_goes_only_to_beaten_arms_is_doubted():
    data = summaries([[8000] * 5, [0, 30_000, 100, 100, 100]], [0.06, 0.03, 0.03, 0.03, 0.03])
    assert "in epoch 2, B has 30,000" in jaxbandits.plan(design(), data).notes[-1]


def test_a_loss_in_every_epoch_is_said_once():
    data = summaries([[8000, 6000]] * 4, 0.03).assign(share=0.5)
    (note,) = jaxbandits.plan(design(2), data).notes
    assert "in epoch 1, B has 6,000" in note and "off in 3 later epochs" in note


def test_shares_that_do_not_add_up_tell_of_a_missing_row():
    data = summaries([[8000] * 3] * 2, 0.03).assign(share=0.33)
    assert "epoch 2 has none for B" in jaxbandits.plan(design(3), data.drop(index=4)).notes[0]
    assert not jaxbandits.plan(design(3), as_meant(data.drop(index=4))).notes


@pytest.mark.parametrize(("epoch", "arm", "kept"), [(1, "D", 0.6), (3, "B", 0.75), (2, "C", 1.4)])
def test_lost_or_doubled_units_withhold_the_verdict(epoch, arm, kept):
    data, _ = follow(design(), [0.03, 0.032, 0.031, 0.033, 0.03], in_percent, 3)
    row = (data["epoch"] == epoch) & (data["arm"] == arm)
    data.loc[row, "count"] = (data.loc[row, "count"] * kept).astype(int)
    found = jaxbandits.plan(design(), data)
    assert not found.trusted and f"in epoch {epoch}, {arm} has" in found.notes[0]


def test_an_arm_in_doubt_neither_wins_nor_takes_the_traffic():
    data = summaries([8000, 8000, 8000, 4800, 8000], [0.03, 0.03, 0.03, 0.06, 0.01])
    found = jaxbandits.plan(design(), data)
    assert (found.can_stop, found.decision, found.beats_control) == (False, None, [])
    assert list(found.allocation.values()) == [10_000] * 4 + [0]
    assert found.verdict.startswith("No verdict")
    assert jaxbandits.plan(design(), as_meant(data)).decision == "D"


@pytest.mark.parametrize("lossy", [2, 3, 4])
def test_several_arms_that_lose_units_alike_do_not_put_the_control_out(lossy):
    counts = np.array([7950] + [8050] * (4 - lossy) + [4000] * lossy)
    found = jaxbandits.plan(design(), summaries(counts, 240 / counts))
    assert not found.trusted and found.allocation["control"] >= 4000
    assert "control" not in found.dropped


@pytest.mark.parametrize("shares", [[0.9, 0.1], [90, 10], ["90%", "10%"], [0.09, 0.01]])
def test_a_stated_share_is_held_to(shares):
    def trusted(*counts):
        data = summaries(counts, 0.03).assign(share=shares * len(counts))
        return jaxbandits.plan(design(2), data).trusted

    assert trusted([36_050, 3950]) and not trusted([36_000, 3600]) and not trusted([36_000, 0])
    # No epoch shows this loss alone.
    assert trusted([36_000, 3830]) and not trusted(*[[36_000, 3830]] * 6)


def test_a_share_may_have_been_rounded_on_either_side():
    exact, rounded = np.array([0.2349, 0.3151, 0.45]), np.array([0.23, 0.32, 0.45])
    for ran, stated, trusted in (
        (rounded, exact, True),
        (np.full(3, 1 / 3), [0.33, 0.33, 0.34], True),
        (np.array([0.98, 0.01, 0.007]), [0.98, 0.01, 0.01], False),
    ):
        data = summaries(np.round(10**6 * ran), 0.03).assign(share=stated)
        assert jaxbandits.plan(design(3), data).trusted == trusted
    data, _ = follow(design(batch=10**6), FLAT, lambda units, _: units, 3)
    assert jaxbandits.plan(design(batch=10**6), as_meant(data).round({"share": 2})).trusted


def running(data):
    sums = data.assign(total=data["count"] * data["mean"])
    sums["squares"] = (data["count"] - 1) * data["variance"] + data["count"] * data["mean"] ** 2
    count, total, squares = (sums.groupby("arm")[x].cumsum() for x in ("count", "total", "squares"))
    variance = (squares - total**2 / count) / (count - 1)
    return data.assign(count=count, mean=total / count, variance=variance)


def sales(counts, seed=0):
    rng, counts = np.random.default_rng(seed), np.atleast_2d(counts)
    variances = 400 * rng.chisquare(counts - 1) / (counts - 1)
    return summaries(counts, rng.normal(6, 20 / counts**0.5), variances)


@pytest.mark.parametrize("make", [sales, lambda counts, seed: drawn(counts, 0.1, seed)])
@pytest.mark.parametrize(
    ("arms", "traffic"),
    [
        (2, [1, 1]),
        (5, [1, 1, 1]),
        (2, [1, 1.2, 0.9, 1, 1.1, 0.5, 0.6]),
        (3, [0.1] * 5),
        (2, [3] * 3),
    ],
)
def test_running_totals_are_refused_until_they_are_declared(make, arms, traffic):
    for seed in range(5):
        data = make(np.outer(traffic, [2000] * arms).astype(int), seed)
        table = design(arms, epochs=14, batch=2000 * arms)
        with pytest.raises(InputError, match='counts = "cumulative"'):
            read_observed(running(data), load_design(table))
    found = read_observed(running(data), load_design(table | {"counts": "cumulative"})).tallies
    np.testing.assert_allclose(
        found.tables,
        read_observed(data, load_design(table | {"counts": "per_epoch"})).tallies.tables,
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("traffic", "planned"),
    [
        ([0.01, 1], False),
        ([0.01, 1, 1.02], False),
        ([0.1, 0.25, 0.5, 1], False),
        ([0.5, 1], False),
        ([0.5, 1, 1], False),
        ([1, 1.1, 1.2, 1.3, 1.45], False),
        ([0.9, 1.2], False),
        ([1, 2, 3, 4], True),
    ],
)
def test_traffic_that_grows_is_not_a_running_total(traffic, planned):
    batch = [int(8000 * part) for part in traffic] if planned else 8000
    loaded = load_design(design(2, epochs=len(traffic), batch=batch))
    for seed in range(10):
        data = drawn(np.outer(traffic, [4000] * 2).astype(int), 0.1, seed)
        assert read_observed(data, loaded).tallies.units.sum() == data["count"].sum()


def test_a_winner_that_takes_over_is_not_a_running_total():
    data = summaries([[15_000, 15_000], [0, 45_000]], [0.03, 0.04])
    assert jaxbandits.plan(design(2), data).can_stop


def test_daily_running_totals_are_seen_within_a_week():
    days = drawn([[1000, 1000]] * 9, 0.1)
    days["epoch"] = pd.Timestamp("2025-03-02") + pd.to_timedelta(days["epoch"], "D")
    table = design(2, {"epoch_length": "1 week"}, batch=14_000)
    with pytest.raises(InputError, match="look like running totals"):
        jaxbandits.plan(table, running(days)[:14])
    found = jaxbandits.plan(table | {"counts": "cumulative"}, running(days))
    pd.testing.assert_frame_equal(found.arms, jaxbandits.plan(table, days).arms, atol=1e-3)
    assert found.notes[0].startswith("Epoch 2 has only 4,000 units")


def test_running_totals_skip_dropped_arms_and_cannot_fall():
    table = design(2, {"counts": "cumulative"})
    data = summaries([[100, 100], [200, 100], [300, 0], [400, 150]], [0.1, 0.2])
    units = read_observed(data, load_design(table)).tallies.units
    assert units[:, 1].ravel().tolist() == [100, 0, 0, 50]
    with pytest.raises(InputError, match="count of 'B' falls to 90"):
        jaxbandits.plan(table, summaries([[100, 100], [200, 90]], 0.1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: {"variance": d["variance"] / d["count"]}, "holds the squared standard error"),
        (
            lambda d: {"variance": np.sqrt(d["variance"] / d["count"]).round(5)},
            "holds the standard",
        ),
        (lambda d: {"mean": 100 * d["mean"]}, "`mean` holds percentages"),
        (lambda d: {"mean": d["count"] * d["mean"]}, "`mean` holds totals"),
    ],
)
def test_misread_rates_are_refused(spoil, message):
    data = drawn([8000] * 5, FLAT)
    with pytest.raises(InputError, match=message):
        jaxbandits.plan(design(), data.assign(**spoil(data)))


@pytest.mark.parametrize("epochs", [1, 2, 4])
def test_a_standard_error_of_revenue_gives_no_verdict(epochs):
    data = sales([[8000] * 5] * epochs)
    assert jaxbandits.plan(design(), data).trusted
    data["variance"] /= data["count"]
    found = jaxbandits.plan(design(), data)
    assert not found.can_stop and "standard error or its square" in found.notes[0]
    with pytest.raises(InputError, match="standard error or its square"):
        jaxbandits.plan(design(sigma=15), data)
    assert jaxbandits.plan(design(sigma=0.2), data).trusted


def test_the_first_epoch_of_skewed_revenue_shows_a_standard_error():
    rng, table, stopped = np.random.default_rng(0), design(2, batch=4000), 0
    for _ in range(20):
        revenue = (rng.random((2, 2000)) < 0.03) * rng.lognormal(3, 1.5, (2, 2000))
        means, variances = revenue.mean(axis=1), revenue.var(axis=1)
        assert jaxbandits.plan(table, summaries(2000, means, variances)).trusted
        stopped += jaxbandits.plan(table, summaries(2000, means, variances / 2000)).can_stop
    assert stopped <= 6  # unchecked, nine in ten would


def test_a_standard_error_of_page_views_is_not_called_a_total():
    means = np.array([3.0105, 2.9615])
    found = jaxbandits.plan(design(2), summaries(2000, means, means / 2000))
    assert "standard error or its square" in found.notes[0]


def test_large_honest_effects_are_not_taken_for_standard_errors():
    latency = summaries(8000, [300, 289, 303, 268, 378], np.array([150, 143, 149, 134, 189]) ** 2)
    assert jaxbandits.plan(design(), latency).can_stop
    assert jaxbandits.plan(design(sigma=1500), latency).can_stop


@pytest.mark.parametrize(("rows", "scale"), [(1, 1), (7, 1), (168, 1), (1, 1e-4)])
def test_totals_and_averages_are_not_outcomes(rows, scale):
    data = summaries([[1, 1]] * 3, 0)[["epoch", "arm"]].loc[lambda d: d.index.repeat(rows)]
    data["outcome"] = scale * np.random.default_rng(0).poisson(900, len(data))
    if rows == 1:
        with pytest.raises(InputError, match="looks like totals"):
            jaxbandits.plan(design(2), data)
    else:
        found = jaxbandits.plan(design(2), data)
        assert not found.trusted and "looks like totals" in found.notes[0]
    assert jaxbandits.plan(design(2, batch=2 * rows, sigma=30), data).trusted


def stores(rng, count, weeks):
    week, store = np.indices((weeks, count)).reshape(2, -1)
    outcome = rng.normal(size=count)[store] + rng.normal(size=len(store))
    table = {"epoch": week + 1, "arm": np.array(ARMS)[store % 2], "unit": store}
    return pd.DataFrame(table | {"outcome": outcome})


def test_units_that_recur_widen_the_intervals_and_withhold_the_verdict():
    rng, table = np.random.default_rng(0), design(2, batch=400)
    data = stores(rng, 400, 6)
    found, naive = (jaxbandits.plan(table, rows) for rows in (data, data.drop(columns="unit")))
    widths = [one.arms.loc["B", "lift_high"] - one.arms.loc["B", "lift"] for one in (found, naive)]
    # Half of the variance is the store's own, and it is counted six times.
    assert widths[0] / widths[1] == pytest.approx(np.sqrt(1 + 5 / 2), rel=0.1)
    assert not found.trusted and "repeat a `unit`" in found.notes[0]
    data["unit"] = np.arange(len(data)) % (len(data) - 20)
    few = jaxbandits.plan(table, data)
    assert few.trusted and "20 of 2,400 rows" in few.notes[0]
    data["unit"] = np.arange(len(data)) % (len(data) - 101)
    assert "101 units are in more than one arm" in jaxbandits.plan(table, data).notes[0]


def test_a_unit_may_have_a_row_for_each_metric():
    rows = stores(np.random.default_rng(0), 400, 1)
    table = design(2, batch=400, metrics=["sales", "visits"])
    assert not jaxbandits.plan(table, stacked("metric", sales=rows, visits=rows)).notes


def test_an_arm_without_data_has_no_interval_and_is_not_chosen():
    found = jaxbandits.plan(design(2, epochs=2), summaries([[20_000]] * 2, [[0.1], [0.115]]))
    assert found.decision == "control" and found.notes[0].endswith("cannot be chosen: B.")
    assert found.arms.loc["B", ["mean", "low", "high", "lift"]].isna().all()


def test_arms_that_never_ran_together_keep_their_own_means_and_have_no_lift():
    found = jaxbandits.plan(design(2), summaries([[40_000, 0], [0, 40_000]], [0.03, 0.05]))
    assert found.arms["mean"].tolist() == pytest.approx([0.03, 0.05]) and not found.can_stop
    assert found.notes[0].startswith("No lift") and found.notes[0].endswith(": B.")


def test_the_interval_of_a_rate_stays_between_0_and_1():
    arms = jaxbandits.plan(design(3), summaries(100, [0.0, 0.5, 1.0])).arms
    assert arms["low"].min() == 0 and arms["high"].max() == 1 and (arms["low"] < arms["high"]).all()


def test_a_missing_column_is_told_how_to_name_it(tmp_path):
    data = summaries([100, 100], 0.1).rename(columns={"epoch": "week"})
    data.to_csv(tmp_path / "data.csv")
    for source in (data, tmp_path / "data.csv"):
        with pytest.raises(InputError, match=r"column 'epoch'.* columns = \{ epoch = "):
            jaxbandits.plan(design(2), source)


def test_conversions_own_names_and_timestamps_give_the_same_answer():
    data = summaries([[200, 200]] * 2, [[0.1, 0.15], [0.2, 0.2]])
    table, names = design(2, batch=400), {"epoch": "Day", "arm": "variant", "count": "visitors"}
    days = data.loc[data.index.repeat(2)].assign(count=100)
    days["conversions"] = (days.pop("mean") * 100).round()
    days["epoch"] = ["2025-03-03", "2025-03-06"] * 2 + ["2025-03-10", "2025-03-16"] * 2
    own = table | {"columns": names, "epoch_length": "1 week"}
    expected = jaxbandits.plan(table, data).arms
    found = jaxbandits.plan(own, days.drop(columns="variance").rename(columns=names)).arms
    pd.testing.assert_frame_equal(found, expected)
    each = data.loc[data.index.repeat(200)]
    times = pd.Timestamp("2025-02-24 09:00") + pd.to_timedelta(
        7 * each["epoch"].to_numpy() + np.arange(800) / 200, "D"
    )
    outcome = each.groupby(level=0).cumcount() < 200 * each["mean"]
    units = pd.DataFrame(
        {"epoch": times, "arm": each["arm"].to_numpy(), "outcome": outcome.to_numpy()}
    )
    pd.testing.assert_frame_equal(
        jaxbandits.plan(table | {"epoch_length": "1 week"}, units).arms, expected
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,B,50,51,0.5", "'conversions': '51' should be a whole number from 0 to the count"),
        ("1,B,50,0.1,0.5", "'conversions': '0.1' should be a whole number"),
        ("1,B,50,,0.5", "'conversions': '' is not a number"),
        ("1,B,50,5,-1", "'share': '-1' should be the part of the epoch's traffic"),
        ("1,B,0,#DIV/0!,0", None),
    ],
)
def test_bad_conversions_and_shares_name_their_row(tmp_path, row, message):
    (path := tmp_path / "data.csv").write_text(
        f"epoch,arm,count,conversions,share\n1,control,50,5,0.5\n{row}\n"
    )
    if message:
        with pytest.raises(InputError, match=f"row 3, column {message}"):
            jaxbandits.plan(design(2), path)
    else:
        assert jaxbandits.plan(design(2), path).trusted
