"""Certify which labels can be used, from a small audit, and keep a watch on new rows."""

import numpy as np
from sklearn.datasets import load_digits

from scalefme import FME

X, truth = load_digits(return_X_y=True)
order = np.random.default_rng(0).permutation(len(X))
X, new, truth = X[order[:1400]], X[order[1400:]], truth[order[:1400]]
model = FME().fit(X, np.where(np.arange(len(X)) < 40, truth, -1))

# The true digits stand in for a person, who would see the rows without the model's guesses.
audit = model.audit(300, random_state=0)
result = audit.certify({row: truth[row] for row in audit.rows}, precision=0.95)
print(result)

print(model.watch(new))
print(model.watch(16 - new))  # white on black
