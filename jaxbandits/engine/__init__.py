"""Compiled rollouts of episodes, in blocks of a fixed number of lanes."""
