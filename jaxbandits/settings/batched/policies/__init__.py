"""The built-in batched policies, by the names that suite files use."""

from jaxbandits.settings.batched.policies.elimination import SuccessiveElimination
from jaxbandits.settings.batched.policies.planners import RHO, Myopic, Static
from jaxbandits.settings.batched.policies.thompson import Thompson, TopTwoThompson
from jaxbandits.settings.batched.policies.uniform import EqualShares, Uniform
from jaxbandits.settings.batched.policy import BatchedPolicy

POLICIES: dict[str, type[BatchedPolicy]] = {
    "uniform": Uniform,
    "equal_shares": EqualShares,
    "successive_elimination": SuccessiveElimination,
    "thompson": Thompson,
    "ttts": TopTwoThompson,
    "myopic": Myopic,
    "static": Static,
    "rho": RHO,
}
