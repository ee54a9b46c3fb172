"""The built-in fixed-budget policies, by the names that suite files use."""

from jaxbandits.settings.budget.policies import adaptive, scheduled
from jaxbandits.settings.budget.policy import BudgetPolicy

POLICIES: dict[str, type[BudgetPolicy]] = {
    "uniform": scheduled.Uniform,
    "successive_rejects": scheduled.SuccessiveRejects,
    "sequential_halving": scheduled.SequentialHalving,
    "cr_c": adaptive.ConservativeRejects,
    "cr_a": adaptive.AggressiveRejects,
    "ucb_e": adaptive.UCBE,
    "ugape": adaptive.UGapE,
    "eb_tci": adaptive.EBTCI,
    "ttts": adaptive.TTTS,
}
