"""How good the labels are: the interval, probabilities, suspect labels and novelty."""
