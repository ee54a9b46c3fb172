"""A `[[policies]]` table to its policies, and other tables that name a class to their objects."""

import dataclasses
import functools
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from jaxbandits.arms.families import FEATURES
from jaxbandits.arms.stats import KEPT
from jaxbandits.engine.code import code_digest
from jaxbandits.errors import InputError, suggest
from jaxbandits.settings.base import Component, Setting
from jaxbandits.suite.digests import digest
from jaxbandits.suite.mistakes import blaming
from jaxbandits.suite.plugins import find_class, parameters
from jaxbandits.suite.sweeps import Variant, expand
from jaxbandits.validation import Spec, lacking, parse


def read_policy(table: dict[str, Any], setting: Setting[Any], folder: Path) -> list[Variant]:
    if "name" not in table:
        raise InputError(
            lacking(table, "name") or f"name: this key is missing; {suggest('', setting.policies)}"
        )
    name = table["name"]
    cls = find_class(name, setting.policies, setting.policy_type, folder, f"{setting.name} policy")
    label = table.get("label", name if isinstance(name, str) else cls.__name__)
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"label: should be some text, not {label!r}")
    code = code_digest(cls)
    _check_declarations(cls, table)
    variants = []
    for values, swept in expand({k: v for k, v in table.items() if k not in ("name", "label")}):
        policy = build(cls, values, also=("name", "label", "sweep"))
        # A parameter left unset adds nothing, so that new optional ones orphan no results.
        given = {key: value for key, value in vars(policy).items() if value is not None}
        variants.append(Variant(policy, label, swept, digest(cls.__name__, given, code), code))
    return variants


def _check_declarations(cls: type, table: dict[str, Any]) -> None:
    for key in table.keys() - parameters(cls).keys():
        if isinstance(getattr(cls, key, None), int | float):
            raise InputError(
                f"{key}: to be a parameter it needs a type, as in `{key}: float = 1.0`"
            )
    for key, known in (("needs", FEATURES), ("keeps", KEPT)):
        listed = getattr(cls, key, ())
        if not isinstance(listed, tuple):
            raise InputError(f'{cls.__name__}.{key} should be a tuple, as in ("{known[0]}",)')
        for name in listed:
            if name not in known:
                raise InputError(f"{cls.__name__}.{key} has {name!r}; {suggest(str(name), known)}")


def read_components(
    problem: dict[str, Any], components: Mapping[str, Component], folder: Path
) -> dict[str, Any]:
    """The keys of `[problem]` that name classes, as objects."""
    return {
        key: _read_component(problem[key], key, component, folder)
        for key, component in components.items()
        if key in problem
    }


def _read_component(value: Any, key: str, component: Component, folder: Path) -> Any:
    """A name, or a table with a `name` and parameters, as an object of the class named."""
    if not component.listed_by:
        return _read_one(value, key, component, folder)
    if not isinstance(value, list):
        raise InputError(f"{key}: should be a list, as in [{{ {component.listed_by} = ... }}]")
    return tuple(_read_one(one, f"{key}[{i}]", component, folder) for i, one in enumerate(value))


def _read_one(value: Any, key: str, component: Component, folder: Path) -> Any:
    naming = component.listed_by or "name"
    table = dict(value) if isinstance(value, dict) else {naming: value}
    with blaming(key):
        if naming not in table:
            raise InputError(lacking(table, naming) or f"{naming}: this key is missing; add it")
        what = component.listed_by or key
        cls: type = find_class(table.pop(naming), component.built_in, component.base, folder, what)
        return build(cls, table, also=(naming,))


def build(cls: type, values: dict[str, Any], also: tuple[str, ...]) -> Any:
    chosen = vars(parse(_model(cls), values, also))
    try:
        return cls(**chosen)
    except dataclasses.FrozenInstanceError:
        raise InputError(
            "declare parameters as fields, as in `c: float = 1.0`, not in __init__"
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(str(error)) from None


@functools.cache
def _model(cls: type) -> type[Spec]:
    fields: dict[str, Any] = {}
    for name, (hint, default) in parameters(cls).items():
        # TOML has lists, not tuples.
        lax = typing.get_origin(hint) is tuple or hint is tuple
        fields[name] = (hint, pydantic.Field(default, strict=False) if lax else default)
        if hint is float and type(default) is int:
            fields[name] = (hint, float(default))
    try:
        return pydantic.create_model(cls.__name__, __base__=Spec, **fields)
    except (pydantic.PydanticUserError, NameError):
        raise InputError(
            f"the fields of {cls.__name__} should be numbers, strings, booleans or tuples of them, "
            "with names that do not start with an underscore"
        ) from None
