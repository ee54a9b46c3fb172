"""Cost-aware experiments: test on part of a population, and deploy an arm to the rest."""
