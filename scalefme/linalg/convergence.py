"""No unconverged result is returned silently."""

import warnings


def warn_unless_converged(solver: str, n_iter: int, residual: float, tol: float) -> None:
    if residual <= tol:
        return
    from sklearn.exceptions import ConvergenceWarning  # workers need not load scikit-learn

    warnings.warn(
        f"{solver} stopped after {n_iter} iterations at residual {residual:.1e}, above "
        f"tol={tol:g}. The result is its best so far: raise max_iter or tol.",
        ConvergenceWarning,
        stacklevel=2,
    )
