"""Rested bandits: pick the best learner while it is still learning."""
