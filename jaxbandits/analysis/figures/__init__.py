"""Each setting's figures, for one group of instances and one problem."""

from jaxbandits.analysis.figures.batched import batched_figures

FIGURES = {"batched": batched_figures}
