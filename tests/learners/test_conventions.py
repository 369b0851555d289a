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
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator(**SETTINGS.get(estimator.__name__, {})), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_the_hard_ball_fails_only_the_checks_that_demand_outliers_among_its_training_rows():
    results = check_estimator(veilfit.EnclosingBall(), on_skip=None, on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed == {"check_outliers_train", "check_outliers_fit_predict"}
