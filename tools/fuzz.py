"""Runs spoiled suite files through the command line, and prints those that end badly.

python tools/fuzz.py FIRST_SEED LAST_SEED [SETTING ...]
"""

import collections
import contextlib
import io
import sys
import tempfile
import traceback
from pathlib import Path

from jaxbandits import cli
from jaxbandits.settings import SETTINGS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mutations import fault, mutant


def attempt(text: str) -> tuple[object, str]:
    with tempfile.TemporaryDirectory() as scratch:
        suite, out = Path(scratch, "suite.toml"), Path(scratch, "out")
        suite.write_text(text, encoding="utf-8")
        sys.argv = ["jaxbandits", "run", str(suite), "--out", str(out)]
        streams = [io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2)]
        try:
            with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
                cli.main()
        except SystemExit as stop:
            status, errors = stop.code, streams[1].buffer.getvalue().decode()
        except Exception:
            return 1, traceback.format_exc(limit=-3)
        return status, fault(status, errors, out) or ("Warning" in errors) * errors


if __name__ == "__main__":
    first, last, *settings = sys.argv[1:]
    statuses = collections.Counter()
    for setting in settings or SETTINGS:
        for seed in range(int(first), int(last) + 1):
            status, found = attempt(text := mutant(setting, seed))
            statuses[status] += 1
            if found:
                print(f"# {setting}, seed {seed}\n{text}\n{found}", flush=True)
    print("Exit statuses:", dict(statuses))
