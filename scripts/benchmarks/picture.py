"""Draw the README's picture."""

from pathlib import Path

from scalefme import FME, report
from scripts.datasets import draw_labels, load

if __name__ == "__main__":
    X, truth = load("digits")
    model = FME().fit(X, draw_labels(truth, 3, 0))
    report.plot_embedding(model).figure.savefig(Path("docs/embedding.png"), dpi=70)
