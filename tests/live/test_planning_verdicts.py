"""What `plan` concludes, whom it gives the traffic, and how it says so."""

import base64
import json
import re

import jax
import numpy as np
import pytest
import tomli_w
from live_tests import ARMS, FLAT, design, stacked, summaries

import jaxbandits
from jaxbandits import InputError

COVERAGE = {"kind": "coverage", "min_share": 0.02}
GUARDRAIL = {"name": "guardrail", "lower_is_better": True, "tolerance": 0.002}


def ended(means, options=None, **problem):
    table = design(len(means), options, epochs=1, **problem)
    return jaxbandits.plan(table, summaries(50_000, means))


def guarded(sales, returns, **keys):
    table = design(3, epochs=1, metrics=["sales", "returns"], objective=GUARDRAIL | keys)
    rows = {"sales": summaries(50_000, sales), "returns": summaries(50_000, returns)}
    return jaxbandits.plan(table, stacked("metric", **rows))


def test_beating_the_control_and_beating_every_arm_are_separate():
    close, clear = (ended([0.03, 0.036, last]) for last in (0.0365, 0.045))
    assert (close.beats_control, close.beats_every_arm, close.can_stop) == (["B", "C"], None, False)
    assert "best bet, but not proven" in close.verdict and "+20.0%) and C" in close.verdict
    assert (clear.beats_every_arm, clear.can_stop, clear.dropped) == ("C", True, ["control", "B"])
    assert "it beats every other arm. Higher is better." in clear.verdict
    none = ended(FLAT)
    assert none.decision == "control" and "No arm is shown to beat the control." in none.verdict


def test_a_margin_is_stated_and_is_no_win():
    found = ended([0.03, 0.0305], {"indifference": 0.003})
    assert found.can_stop and not found.beats_control and found.beats_every_arm is None
    assert "No arm is more than 0.003 better" in found.verdict


def test_lower_can_be_better_and_numbers_keep_their_sign():
    found = ended([0.03, 0.02, 0.05], {"lower_is_better": True})
    assert (found.decision, found.beats_control) == ("B", ["B"]) and "Lower is" in found.verdict
    assert found.arms.loc["B", ["mean", "lift"]].tolist() == pytest.approx([0.02, -0.01])
    assert found.probability_best["B"] > 0.99 > 0.01 > found.probability_better_than_control["C"]


def test_a_retired_arm_is_not_chosen_and_puts_no_arm_out():
    table = design(3, {"retired": ["C"]}, epochs=2, constraints=[COVERAGE])
    data = summaries([[10_000] * 3, [15_000, 15_000, 0]], [0.03, 0.031, 0.06])
    during, after = (jaxbandits.plan(table, rows) for rows in (data[:3], data))
    assert list(during.allocation.values()) == [20_000, 20_000, 0] and not during.can_stop
    assert after.decision == "B" and "C is passed over: it is retired." in after.verdict
    assert after.arms.loc["C", "lift_low"] > 0 and after.probability_best["C"] == 0


def test_a_retired_control_does_not_hide_that_the_decision_is_worse():
    found = ended([0.05, 0.03, 0.04], {"retired": ["control"]})
    assert found.decision == "C" and "B and C are shown to be worse than the" in found.verdict


def test_each_objective_has_its_own_proof():
    two = {"name": "top_k", "k": 2}
    assert ended([0.03, 0.04, 0.04], objective=two).can_stop
    assert not ended([0.03, 0.03, 0.04], objective=two).can_stop
    segments = [{"name": "web", "share": 0.5}, {"name": "app", "share": 0.5}]
    table = design(2, epochs=1, segments=segments, objective="personalised")
    for app, shown in (([0.05, 0.03], True), ([0.031, 0.03], False)):
        data = stacked("segment", web=summaries(10**4, [0.03, 0.05]), app=summaries(10**4, app))
        found = jaxbandits.plan(table, data)
        assert (found.decision, found.can_stop) == ({"web": "B", "app": "control"}, shown)


def test_a_guardrail_gives_its_reason():
    sales = [0.03, 0.04, 0.05]
    broken = guarded(sales, [0.01, 0.009, 0.02])
    assert (broken.decision, broken.can_stop, broken.beats_every_arm) == ("B", True, "C")
    assert "C is passed over: it is shown to break the guardrail" in broken.verdict
    assert "at most 0.002 higher than the control in returns" in broken.verdict
    likely = guarded(sales, [0.01, 0.009, 0.0101], tolerance=0)
    assert not likely.can_stop and "C is passed over: it more likely than not" in likely.notes[0]
    assert guarded(sales, [0.01, 0.009, 0.02], lower_is_better=False).decision == "C"
    still_open = guarded(sales, [0.01, 0.01, 0.0099], tolerance=0).verdict
    assert "C beats every other arm in sales, but is not shown to keep the guardrail" in still_open


@pytest.mark.parametrize(
    ("options", "problem", "message"),
    [
        ({}, {"objective": "guardrail"}, "must state `lower_is_better` .* and `tolerance`"),
        ({}, {"objective": {"name": "guardrail", "tolerance": 1}}, "must state `lower_is_better`"),
        ({"retired": ["control"]}, {"objective": GUARDRAIL}, "is the control, against which"),
        ({"retired": ["b"]}, {}, "retired: there is no arm 'b'"),
        ({"retired": ARMS}, {}, "leaves too few arms"),
        ({"columns": {"variant": "arm"}}, {}, "our name comes first"),
        ({"epoch_length": "fortnight"}, {}, 'epoch_length: .* like "1 week"'),
    ],
)
def test_a_design_must_say_what_it_means(options, problem, message):
    with pytest.raises(InputError, match=message):
        jaxbandits.plan(design(5, options, metrics=["sales", "returns"], **problem))


def harm_and_win(table):
    harmful, won = ([0.03, 0.03, 0.03, best, 0.01] for best in (0.033, 0.06))
    return (jaxbandits.plan(table, summaries(8000, one)).allocation for one in (harmful, won))


def test_beaten_arms_get_their_least_shares_and_the_winner_the_rest():
    harmful, won = harm_and_win(design(constraints=[COVERAGE]))
    assert harmful["E"] == 800 and max(harmful, key=harmful.get) == "D"
    assert list(won.values()) == [800, 800, 800, 36_800, 800]


@pytest.mark.slow
def test_the_solver_too_does_no_needless_harm():
    def table(total, options=None):
        budget = {"kind": "budget", "costs": [0, 0, 1, 1, 0], "total": total}
        return design(5, options, constraints=[COVERAGE, budget])

    harmful, won = harm_and_win(table(10**6))
    assert harmful["E"] == 800 and list(won.values()) == [800, 800, 800, 36_800, 800]
    # The winner gets what the budget allows, and the other units must go somewhere.
    _, won = harm_and_win(table(66_000))
    assert won["D"] == pytest.approx(9200, abs=5) and won["C"] == 800
    for retired in ("D", "E"):
        assert all(one[retired] == 0 for one in harm_and_win(table(66_000, {"retired": [retired]})))
    lowest, _ = harm_and_win(table(10**6, {"lower_is_better": True}))
    assert lowest["E"] == 36_800
    # Nothing is left to learn, but the first of six looks is too early for proof.
    clear = jaxbandits.plan(table(10**6), summaries(8000, [0.03, 0.03, 0.03, 0.0415, 0.03]))
    assert not clear.can_stop and max(clear.allocation, key=clear.allocation.get) == "D"


class Cap(jaxbandits.Constraint):
    def excess(self, shares, posterior):
        return shares - 0.4


@pytest.mark.slow
def test_a_users_constraint_brings_in_beaten_arms_and_never_retired_ones():
    table, data = design(4, constraints=[{"kind": Cap}]), summaries(10**4, [0.06, 0.03, 0.03, 0.03])
    units = jaxbandits.plan(table | {"retired": ["D"]}, data).allocation
    assert list(units.values()) == pytest.approx([16_000, 12_000, 12_000, 0], abs=80)
    with pytest.raises(InputError, match="no split was found"):
        jaxbandits.plan(table | {"retired": ["C", "D"]}, data)


@pytest.mark.slow
def test_plug_ins_are_compiled_again_when_a_variable_that_they_read_changes():
    now, traces = {"most": 0.5, "fee": 0.0}, []
    over = jax.jit(lambda shares: shares - now["most"])

    class Varying(jaxbandits.Constraint):
        def excess(self, shares, posterior):
            traces.append(None)
            return over(shares)

    class AfterFees(jaxbandits.Objective):
        def value(self, means):
            return (means - now["fee"] * np.arange(3)).max()

    data = summaries(10**4, [0.03, 0.03, 0.06])
    capped = design(3, constraints=[{"kind": Varying}])
    for now["most"] in (0.5, 0.7, 0.5):
        traces.clear()
        share = jaxbandits.plan(capped, data).allocation["C"] / 40_000
        assert share == pytest.approx(now["most"], abs=0.003)
    assert len(traces) == 1  # for the fingerprint alone
    ended = design(3, epochs=1, objective={"name": AfterFees})
    for now["fee"], best in ((0.0, "C"), (0.1, "control")):
        assert jaxbandits.plan(ended, data).decision[best] == 1


def test_the_readout_is_one_page_in_which_names_stay_text(shell, tmp_path):
    names = ["control", "<b>$x^2$</b>", "_new"]
    (tmp_path / "design.toml").write_text(tomli_w.dumps(design(3) | {"arms": names}))
    data = summaries([[8000]] * 3, [0.03, 0.04, 0.031]).replace(
        {"arm": dict(zip(ARMS, names, strict=False))}
    )
    data.to_csv(tmp_path / "data.csv", index=False)
    words = ["plan", tmp_path / "design.toml", "--data", tmp_path / "data.csv", "--readout"]
    status, output, _ = shell(*words, tmp_path / "readout.html", "--json")
    page, found = (tmp_path / "readout.html").read_text("utf-8"), json.loads(output)
    assert status == 0 and found["relative_lift"][names[1]]["estimate"] == pytest.approx(1 / 3)
    assert "<b>" not in page and "Decision: &lt;b&gt;$x^2$&lt;/b&gt;" in page and "://" not in page
    figure = base64.b64decode(re.search('base64,(.*?)"', page)[1]).decode()
    assert "$x^2$" in figure and "_new" in figure
    assert shell(*words, tmp_path / "data.csv")[0] == 2


def test_a_rehearsal_matches_the_power_of_a_z_test(tmp_path):
    found = jaxbandits.rehearse(design(2, sigma=1.0), out=tmp_path, effect=0.01, progress=False)
    error, plain = np.sqrt(2 / 120_000), found.summary.loc["plain A/B test"]
    assert plain["proven"] == pytest.approx(0.688, abs=0.025)  # Φ(0.01 / error - 1.96)
    assert plain["detectable"] == pytest.approx((1.96 + 0.8416) * error, rel=0.03)
    assert plain["lost"] == pytest.approx(1200) and found.summary.loc["plan", "lost"] < 1200
    chances = found.by_epoch["plan"]
    assert chances.is_monotonic_increasing and 0.1 < chances[4] < chances[6] < plain["proven"]
    assert "80% power" in found.report_path.read_text("utf-8")


def test_the_command_rehearses_the_effects_that_are_named(shell, tmp_path):
    (path := tmp_path / "design.toml").write_text(tomli_w.dumps(design()))
    words = ["rehearse", path, "--baseline", 0.03, "--runs", 200, "--effect"]
    status, output, _ = shell(*words, "D=25%", "--effect", "E=-0.015")
    assert status == 0 and "0.0375" in output and "the plain test 2,160" in output
    for effect, message in (("F=1%", "no arm 'F'"), ("big", "should be a number"), (5, "out of 0")):
        status, _, errors = shell(*words, effect)
        assert status == 2 and message in errors


def test_a_rehearsal_takes_its_level_from_a_pilot_and_counts_false_proofs():
    table = design(2, {"lower_is_better": True})
    pilot = summaries(1000, [300.0, 300.0], 150.0**2)
    found = jaxbandits.rehearse(table, pilot, runs=1000, progress=False)
    assert found.means.tolist() == pytest.approx([300, 300 - found.summary["detectable"].iloc[0]])
    assert found.summary.loc["plan", "proven"] == pytest.approx(0.8, abs=0.04)
    equal = jaxbandits.rehearse(table, pilot, effect=0, runs=1000, progress=False).summary
    assert (equal["proven"] == 0).all() and equal["wrong"].tolist() == pytest.approx(
        [0.05] * 2, abs=0.02
    )


@pytest.mark.slow
def test_a_rehearsal_keeps_the_budget():
    costs = [0, 0, 1, 1, 0]
    table = design(constraints=[COVERAGE, {"kind": "budget", "costs": costs, "total": 66_000}])
    runs = jaxbandits.rehearse(table, baseline=0.03, effect="10%", runs=10, progress=False).runs
    assert (np.stack(runs.query("method == 'plan'")["pulls"]) @ costs <= 66_000).all()
