"""What there is to run."""

import inspect
import json
from typing import Any, NamedTuple

import pandas as pd

from jaxbandits.settings import SETTINGS
from jaxbandits.suite.plugins import parameters
from jaxbandits.suite.shipped import description, shipped_suites


class Catalogue(NamedTuple):
    suites: pd.DataFrame
    settings: pd.DataFrame
    policies: pd.DataFrame


def catalogue() -> Catalogue:
    """The shipped suites, the settings, and the policies with their parameters."""
    suites = [(name, description(path)) for name, path in shipped_suites().items()]
    settings = [
        (name, ", ".join(setting.problem_type.model_fields), _summary(type(setting)))
        for name, setting in SETTINGS.items()
    ]
    policies = [
        (setting.name, name, _defaults(cls), _summary(cls))
        for setting in SETTINGS.values()
        for name, cls in setting.policies.items()
    ]
    return Catalogue(
        pd.DataFrame(suites, columns=["suite", "description"]),
        pd.DataFrame(settings, columns=["setting", "problem", "description"]),
        pd.DataFrame(policies, columns=["setting", "policy", "parameters", "description"]),
    )


def _summary(cls: type) -> str:
    return " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split())


def _defaults(cls: Any) -> str:
    return ", ".join(
        name if default is None else f"{name}={json.dumps(default)}"
        for name, (_, default) in parameters(cls).items()
    )
