"""The manual's examples run, and its tables name every policy."""

import re
import sys

import pytest
from helpers import ROOT

from jaxbandits.settings import SETTINGS
from jaxbandits.suite.plugins import parameters

PAGES = {page.stem: page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md"))}
BLOCK = re.compile(r"^```(python|toml|csv)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_examples_run(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    for block in BLOCK.finditer(PAGES[page]):
        language, code = block.groups()
        paragraph = PAGES[page][: block.start()].rstrip().rpartition("\n\n")[2]
        saved = re.search(r"Save\s+this\s+as\s+`(.*?)`", paragraph)
        path = tmp_path / (saved[1] if saved else f"example.{language}")
        path.write_text(code, encoding="utf-8")
        if language == "toml" and not code.startswith("arms"):  # a design is planned, not run
            assert run(path).leaderboard["mean"].notna().all()
        elif not saved:
            exec(compile(code, path, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", SETTINGS)
def test_each_settings_page_names_its_policies_and_their_parameters(name):
    page = PAGES[name.replace("_", "-")]
    for policy, cls in SETTINGS[name].policies.items():
        assert f"| `{policy}` |" in page
        assert all(f"`{parameter}`" in page for parameter in parameters(cls))
