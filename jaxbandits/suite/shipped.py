"""The suites that come with the package."""

from pathlib import Path


def shipped_suites() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel has them inside the package, a checkout beside it.
    folder = package / "suites" if (package / "suites").is_dir() else package.parent / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def description(path: Path) -> str:
    """A suite file's first line, which is a comment."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("#").strip()
