"""The steps that FME and its special cases share: tuning, deciding, and answering for new rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from scalefme.data.columns import as_array
from scalefme.data.estimator import PerRow, estimator
from scalefme.data.labels import UNLABELLED, class_names, open_labels
from scalefme.data.parameters import check_choice
from scalefme.engine.execution import map_reduce
from scalefme.engine.tasks import fuse_blocks
from scalefme.engine.threads import single_threaded
from scalefme.fme import answers
from scalefme.fme.base import ManifoldEstimator
from scalefme.fme.calibration import Softmax, calibrate
from scalefme.fme.decision import choose_rule, rule_for_linear_map, summarize
from scalefme.fme.problem import Problem
from scalefme.fme.propagation import Propagated
from scalefme.fme.rules import Rule
from scalefme.fme.sample import Sample, draw_sample
from scalefme.fme.suspects import suspect_rows
from scalefme.fme.tuning import Tuner


def _class_shares(prior: Any, classes: np.ndarray) -> np.ndarray | None:
    if prior is None:
        return None
    if hasattr(prior, "items"):  # a mapping or a pandas Series
        prior = dict(prior.items())
        if set(prior) != set(classes.tolist()):
            raise ValueError(f"class_prior must name exactly the classes {classes.tolist()}.")
        prior = [prior[name] for name in classes.tolist()]
    shares = np.asarray(prior, dtype=np.float64)
    if shares.shape != classes.shape or not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError(
            f"class_prior must hold one positive number for each of the {len(classes)} classes; "
            f"got {prior!r}."
        )
    return shares / shares.sum()


@estimator
class Classifier(ClassifierMixin, ManifoldEstimator):
    decision: str = "auto"
    class_prior: Any = None

    labels_ = PerRow("labels")
    transduction_ = PerRow("labels")
    confidence_ = PerRow("confidence")

    def _check_decision(self) -> None:
        check_choice("decision", self.decision, "auto", "centered", "rescaled", "argmax")
        if self.class_prior is not None and self.decision in ("centered", "argmax"):
            raise ValueError(
                f'class_prior has no effect with decision="{self.decision}": use "auto" or '
                '"rescaled".'
            )

    def _tune(
        self, problem: Problem, choose: Callable[[Tuner], Any], **model: bool
    ) -> tuple[list[float], dict[str, Any]]:
        """The values that `choose` returns, and what leaving labels out showed at them."""
        prior = _class_shares(self.class_prior, problem.labels.classes)

        def search(sample: Sample) -> list[Any]:
            tuner = Tuner(sample, problem.labels.counts, prior, **model)
            return [[float(value) for value in choose(tuner)], tuner.evidence(self.decision)]

        def tune(_: Any) -> list[Any]:
            features = problem.features
            with problem.job.progress.step("tune"):
                # NumPy's and SciPy's BLAS threads would take turns to spin in each other's way.
                return single_threaded(search, draw_sample(problem, features))

        values, evidence = problem.job.stage("tuning", tune)
        return values, evidence

    def _store_classes(
        self,
        problem: Problem,
        solved: Propagated,
        evidence: dict[str, Any],
        beta: float = 0.0,
        **fitted: Any,
    ) -> None:
        F, classes, correct = solved.F, problem.labels.classes, evidence["correct"]
        linear = problem.fitted_values(solved.coefficients).detached().cached()
        with problem.job.progress.step("decide"):
            summary = summarize(problem, F, linear)
            prior = _class_shares(self.class_prior, classes)
            rule = choose_rule(problem, F, summary, self.decision, prior)
            linear_rule, agreement = rule_for_linear_map(rule, summary, self.decision)
            own, of_map = calibrate(rule, linear_rule, self.decision == "argmax", summary, correct)
            suspects = suspect_rows(problem, F, rule, evidence)
        if summary.n_unreached:
            warnings.warn(
                f"No label reaches {summary.n_unreached:,} of {problem.n_rows:,} rows, so they "
                f"stay unlabelled ({class_names(np.array([UNLABELLED]), classes).item()!r}). Label "
                "some of them, raise n_neighbors, or use FME with its default mu.",
                stacklevel=3,
            )
        self._store(
            problem,
            F,
            solved.coefficients,
            beta,
            fuse_blocks(answers.decide, own, classes, summary.n_unreached > 0, F),
            linear,
            classes_=classes,
            n_iter_=solved.n_iter,
            loo_accuracy_=float(correct.mean()) if len(correct) else np.nan,
            label_issues_=suspects,
            **fitted,
        )
        for_new_rows = own if self.out_of_sample == "graph" else of_map
        self._state |= for_new_rows.rule._asdict() | {
            "by_row": for_new_rows.by_row,
            "sharpness": for_new_rows.sharpness,
            "agreement": 1.0 if self.out_of_sample == "graph" else agreement,
        }

    def _softmax(self) -> Softmax:
        state = self._fitted_state()
        if state["agreement"] < (1 + 1 / len(self.classes_)) / 2:
            warnings.warn(
                f"The linear map agrees with only {state['agreement']:.0%} of the fitted labels, "
                'so it predicts poorly. Fit with out_of_sample="graph", and check X for outliers.',
                stacklevel=3,
            )
        return Softmax(Rule(state["scale"], state["offset"]), state["by_row"], state["sharpness"])

    def _predictions(self, X: Any) -> dict[str, Any]:
        return self._answer(X, answers.decide, self._softmax(), self.classes_, False)

    def predict(self, X: Any) -> Any:
        """The classes of new rows. Lazy for out-of-core X. The fitted rows' own are `labels_`."""
        return as_array(self._predictions(X)["labels"])

    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n, classes), calibrated on the left-out labels."""
        return as_array(self._answer(X, answers.probabilities, self._softmax())["values"])

    def decision_function(self, X: Any) -> Any:
        """Scores of shape (n, classes). With two classes, the second one's lead, of shape (n,)."""
        return as_array(self._answer(X, answers.scores, self._softmax().rule)["values"])

    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy of `predict` on the rows that y labels."""
        source, softmax = self._open_queries(X), self._softmax()
        own = {name: code for code, name in enumerate(self.classes_.tolist())}
        with self._querying(source) as (job, values, bounds):
            truth = open_labels(job, y, source, int(bounds[-1]), least_classes=1)
            if (truth.classes.dtype.kind == "U") != (self.classes_.dtype.kind == "U"):
                raise ValueError("y must hold text or numbers as the fitted classes do.")
            known = np.array([own.get(name, UNLABELLED) for name in truth.classes.tolist()])
            codes = truth.table.recut(bounds).blocks["code"]
            return float(
                map_reduce(answers.count_right, softmax, values, codes, known) / truth.counts.sum()
            )
