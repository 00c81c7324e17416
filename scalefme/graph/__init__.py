"""Cells, neighbours, weights, and graph matrices with their halo exchange."""
