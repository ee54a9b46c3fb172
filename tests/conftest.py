import itertools
import sys

import pytest

import jaxbandits
from jaxbandits import cli


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`jaxbandits.run`, quietly, into a new folder unless one is given, and without the report."""
    monkeypatch.setattr("jaxbandits.launch.run.report", jaxbandits.Results)
    numbers = itertools.count()

    def run_suite(suite, out=None, **options):
        return jaxbandits.run(
            suite, out or tmp_path / f"out{next(numbers)}", progress=False, **options
        )

    return run_suite


@pytest.fixture
def shell(monkeypatch, capfd):
    """The command line in this process. Returns its status, output and errors."""
    monkeypatch.setattr("jaxbandits.launch.cache.keep_compiled_code", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxbandits", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capfd.readouterr()

    return invoke
