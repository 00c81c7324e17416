"""Pictures of a fitted estimator, and one HTML page that holds them. They need matplotlib."""

from scalefme.report.page import write_html
from scalefme.report.plots import plot_class_counts, plot_convergence, plot_embedding

__all__ = ["plot_class_counts", "plot_convergence", "plot_embedding", "write_html"]
