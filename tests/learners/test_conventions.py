"""Every public estimator is found here, and put through scikit-learn's checks."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

import veilfit

PUBLIC = [getattr(veilfit, name) for name in veilfit.__all__]
ESTIMATORS = [found for found in PUBLIC if isinstance(found, type) and issubclass(found, BaseEstimator)]
# The checks fit hundreds of times, so the searches are kept short.
SETTINGS = {
    "TunedSVC": {"Cs": (1.0, 10.0), "gammas": (0.1, 1.0), "cv": 3},
    "CPPPCAClassifier": {"estimator": veilfit.TunedSVC(Cs=(1.0,), gammas=(0.1,), cv=3)},
    "FuzzyBallClassifier": {"gamma": "scale"},
    "HyperballPerceptron": {"gamma": "scale"},
    "EnclosingBall": {"nu": 0.1},
    "PrivateClassifier": {"epsilon": 1_000},
}
DIFFERENCES = {
    "PrivateClassifier": {
        **dict.fromkeys(["check_fit_idempotent", "check_supervised_y_2d"], "its noise takes no seed"),
        "check_classifier_data_not_an_array": "it takes tables and arrays, not whatever converts to one",
        "check_dtype_object": "no single cell may get a private table refused",
        **dict.fromkeys(
            [
                *("check_n_features_in_after_fitting", "check_estimators_empty_data_messages"),
                *("check_classifiers_regression_target", "check_fit2d_1sample"),
                *("check_fit2d_1feature", "check_fit2d_predict1d"),
            ],
            "it raises a ValueError, in veilfit's words",
        ),
    }
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_checks(estimator):
    built, different = estimator(**SETTINGS.get(estimator.__name__, {})), DIFFERENCES.get(estimator.__name__)
    results = check_estimator(built, on_skip=None, expected_failed_checks=different)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_the_hard_ball_fails_only_the_checks_that_demand_outliers_among_its_training_rows():
    results = check_estimator(veilfit.EnclosingBall(), on_skip=None, on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed == {"check_outliers_train", "check_outliers_fit_predict"}
