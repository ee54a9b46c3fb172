"""The built-in rested policies, by the names that suite files use."""

from jaxbandits.settings.rested.policies import rest, rivals
from jaxbandits.settings.rested.policy import RestedPolicy

POLICIES: dict[str, type[RestedPolicy]] = {
    "uniform": rivals.Uniform,
    "greedy": rivals.Greedy,
    "oracle": rivals.Oracle,
    "successive_halving": rivals.SuccessiveHalving,
    "successive_rejects": rivals.SuccessiveRejects,
    "r_sr": rivals.RisingRejects,
    "r_ucbe": rivals.RisingUCBE,
    "rest_etc": rest.RestETC,
    "rest_sure": rest.RestSURE,
}
