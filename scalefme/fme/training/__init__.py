"""What every source of scores learns from: the labels, a sample, and dense trials on it."""
