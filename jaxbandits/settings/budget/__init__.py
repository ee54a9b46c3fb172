"""Fixed-budget identification: name the best arm after a given number of pulls."""
