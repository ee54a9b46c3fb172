"""Any suite file either runs, with finite results, or ends with status 2 and a message."""

import pytest
from mutations import fault, mutant

import jaxbandits
from jaxbandits.settings import SETTINGS

pytestmark = pytest.mark.usefixtures("drafts")


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.slow
def test_spoiled_suites_run_or_are_refused(setting, shell, tmp_path, monkeypatch):
    # One policy and no figures keep this quick. tools/fuzz.py has them all.
    monkeypatch.setattr("jaxbandits.launch.run.report", jaxbandits.Results)
    statuses = []
    for seed in range(50):
        text, suite, out = (
            mutant(setting, seed, ["uniform"]),
            tmp_path / "s.toml",
            tmp_path / str(seed),
        )
        suite.write_text(text, encoding="utf-8")
        status, _, errors = shell("run", suite, "--out", out)
        assert not fault(status, errors, out), text
        statuses.append(status)
    assert set(statuses) == {0, 2}
