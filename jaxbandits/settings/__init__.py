"""The settings, by the names that suite files use."""

from typing import Any

from jaxbandits.settings.base import Setting
from jaxbandits.settings.batched.setting import Batched
from jaxbandits.settings.budget.setting import FixedBudget
from jaxbandits.settings.confidence.setting import FixedConfidence
from jaxbandits.settings.cost.setting import CostAware
from jaxbandits.settings.regret.setting import Regret
from jaxbandits.settings.rested.setting import Rested

_ALL: list[Setting[Any]] = [
    Regret(),
    FixedConfidence(),
    CostAware(),
    FixedBudget(),
    Batched(),
    Rested(),
]
SETTINGS = {setting.name: setting for setting in _ALL}
