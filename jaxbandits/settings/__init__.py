"""The settings, by the names that suite files use."""

from typing import Any

from jaxbandits.settings.base import Setting
from jaxbandits.settings.batched.setting import Batched

SETTINGS: dict[str, Setting[Any]] = {setting.name: setting for setting in [Batched()]}
