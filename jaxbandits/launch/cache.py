"""Keeping compiled code between commands. Only the command line turns this on."""

import contextlib
import hashlib
import os
import platform
from pathlib import Path

import jax
import platformdirs

_MOST_BYTES = 2**28


def keep_compiled_code() -> None:
    """Points JAX at a cache for this kind of processor, unless the user has chosen one."""
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = platformdirs.user_cache_path("jaxbandits") / "compiled" / _processor()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if os.access(folder, os.W_OK):
        _drop_unfinished(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)


def _drop_unfinished(folder: Path) -> None:
    """JAX writes an entry in place and then its time of use. A kill in between jams the cache."""
    with contextlib.suppress(OSError):
        names = {path.name for path in folder.iterdir()}
        for name in names:
            if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
                (folder / name).unlink()


def _processor() -> str:
    """Cluster nodes share a home folder, and code for one processor may crash another."""
    features = platform.machine() + platform.processor()
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        features += "".join(sorted({x for x in lines if x.startswith(("flags", "Features"))}))
    return hashlib.sha256(features.encode()).hexdigest()[:16]
