"""A fingerprint of the user's code behind a class, so that edited code is not resumed as the same.

It reads the code that is running, not files: the class's methods, and the functions, classes and
values that they name, in turn. Comments and unrelated edits do not change it.
"""

import contextlib
import functools
import hashlib
import numbers
import os
import site
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

import numpy as np

LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    site.getusersitepackages(),
    *site.getsitepackages(),
    str(Path(__file__).parents[1]) + os.sep,
)
_PLAIN = (type(None), bool, int, float, complex, str, bytes)


def user_file(module: Any) -> Path | None:
    """The module's file, unless it belongs to Python, an installed package or jaxbandits."""
    path = getattr(module, "__file__", None)
    return Path(path) if isinstance(path, str) and not path.startswith(LIBRARIES) else None


def code_digest(code: Any) -> str:
    """Of a class or a function. Empty for a built-in one."""
    package = (getattr(code, "__module__", None) or "").partition(".")[0]
    if package == "jaxbandits":
        return ""
    return hashlib.sha256(repr(_Reader(package).read(code)).encode()).hexdigest()


class _Reader:
    def __init__(self, package: str):
        self.package = package
        self.seen: dict[Any, Any] = {}

    def read(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        """`names` are those that the referring code uses, and so may look up in a module."""
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, numbers.Number | range | slice):
            return repr(value)
        if hasattr(type(value), "__array__") and not isinstance(value, type):
            array = np.asarray(value)
            content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            return array.shape, hashlib.sha256(content).hexdigest()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, map(self.read, value)))
        if isinstance(value, tuple):
            return [self.read(item, names) for item in value]
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, self.read(value.co_consts)
        # Values may refer to each other. Holding on to them keeps their ids from being reused.
        module = isinstance(value, types.ModuleType)
        key = (id(value), names if module else None)
        if key in self.seen:
            return list(self.seen).index(key)
        self.seen[key] = value
        return self._module(value, names) if module else self._object(value, names)

    def _is_users(self, module: str | None) -> bool:
        name = module or ""
        own = name == "__main__" or name.partition(".")[0] == self.package
        return own or user_file(sys.modules.get(name)) is not None

    def _module(self, module: types.ModuleType, names: frozenset[str]) -> Any:
        if not self._is_users(module.__name__):
            return module.__name__
        return [
            self.read(vars(module)[name], names) for name in sorted(names & vars(module).keys())
        ]

    def _object(self, value: Any, names: frozenset[str]) -> Any:
        if isinstance(value, list):
            return self.read(tuple(value), names)
        if isinstance(value, dict):
            return self.read(tuple(value.items()), names)
        if isinstance(value, functools.partial):
            return self.read((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.read(value.fget)
        if isinstance(value, types.MethodType):
            return self.read((value.__func__, value.__self__))
        if isinstance(value, type):
            return [self._class(base) for base in value.__mro__]
        if isinstance(value, types.FunctionType) and self._is_users(
            value.__globals__.get("__name__")
        ):
            return self._function(value)
        if hasattr(value, "__wrapped__"):
            return self.read(value.__wrapped__)
        if self._is_users(type(value).__module__) or isinstance(value, types.SimpleNamespace):
            return self.read((type(value), getattr(value, "__dict__", None)))
        return getattr(value, "__name__", type(value).__name__)

    def _class(self, cls: type) -> Any:
        if not self._is_users(cls.__module__):
            return cls.__name__
        members = sorted(vars(cls).items())
        return [
            (name, self.read(item)) for name, item in members if callable(item) or name[:2] != "__"
        ]

    def _function(self, function: types.FunctionType) -> Any:
        names = _names(function.__code__)
        reached = [
            function.__globals__[name] for name in sorted(names & function.__globals__.keys())
        ]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not yet assigned
                reached.append(cell.cell_contents)
        defaults = function.__defaults__, function.__kwdefaults__
        return self.read((function.__code__, defaults, *reached), names)


def _names(code: types.CodeType) -> frozenset[str]:
    inner = (_names(item) for item in code.co_consts if isinstance(item, types.CodeType))
    return frozenset(code.co_names).union(*inner)
