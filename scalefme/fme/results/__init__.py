"""What a fit leaves: per-row results in the input's order, attributes, and the model."""
