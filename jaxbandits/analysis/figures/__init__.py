"""Each setting's figures, for one group of instances and one problem."""

from jaxbandits.analysis.figures.batched import batched_figures
from jaxbandits.analysis.figures.confidence import confidence_figures
from jaxbandits.analysis.figures.cost import cost_figures
from jaxbandits.analysis.figures.regret import regret_figures

FIGURES = {
    "fixed_confidence": confidence_figures,
    "cost_aware": cost_figures,
    "regret": regret_figures,
    "batched": batched_figures,
}
