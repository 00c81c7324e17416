"""Scores of a clustering against true classes, on labels in memory or out of core."""

from scalefme.evaluation.scores import clustering_accuracy, nmi

__all__ = ["clustering_accuracy", "nmi"]
