"""Every estimator behaves as scikit-learn expects."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import scalefme
from scalefme import spd
from scalefme.cli.main import _METHODS
from tests.samples import blobs

ON_ROWS = [getattr(scalefme, name)() for name, _ in _METHODS.values() if name != "SPDReduction"]
# These would take a thousand iterations to fit ten concepts to the checks' three features.
for model in ON_ROWS:
    if hasattr(model, "graph_weight"):
        model.set_params(n_components=3, max_iter=5, tol=0)
ON_MATRICES = [scalefme.SPDReduction(), spd.MDM(), spd.KNN(), spd.KMeans()]


ONE_CLASS_CHECKS = ["estimator_sparse_array", "estimator_sparse_matrix", "classifiers_one_label"]
ONE_CLASS_CHECKS += ["classifiers_train"]
INTEGER_CHECKS = ["classifier_multioutput", "classifiers_multilabel_output_format_predict"]


def expected_failures(estimator):
    failures = {}
    if is_classifier(estimator):
        failures["check_classifiers_classes"] = "It uses -1 as a class, and -1 means unlabelled."
    if isinstance(estimator, scalefme.GFHF):
        for check in ("check_transformer_n_iter", "check_non_transformer_estimators_n_iter"):
            failures[check] = "It labels every row, which leaves GFHF nothing to iterate on."
    if isinstance(estimator, scalefme.MultiLabelFME):
        failures |= {f"check_{name}": "It expects one class a row." for name in ONE_CLASS_CHECKS}
        failures |= {
            f"check_{name}": "It expects integers, not Booleans." for name in INTEGER_CHECKS
        }
    return failures


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ON_ROWS + ON_MATRICES, expected_failed_checks=expected_failures)
@pytest.mark.slow
def test_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [m for m in ON_ROWS if not is_regressor(m)], ids=repr)
def test_in_a_pipeline_with_names(model):
    X, _, truth = blobs(90, spread=4)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    last = [] if hasattr(model, "predict_proba") else [MinMaxScaler(), LogisticRegression()]
    scaler = MinMaxScaler(clip=True).set_output(transform="pandas")
    model = clone(model).set_params(**{"max_iter": 100} if hasattr(model, "graph_weight") else {})
    pipeline = make_pipeline(scaler, model, *last)
    assert cross_val_score(pipeline, frame, truth, cv=2, error_score="raise").mean() > 0.9
    np.testing.assert_array_equal(pipeline.fit(frame, truth)[1].feature_names_in_, frame.columns)
