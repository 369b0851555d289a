"""Every public estimator is found here, and put through scikit-learn's checks."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

import veilfit

PUBLIC = [getattr(veilfit, name) for name in veilfit.__all__]
ESTIMATORS = [found for found in PUBLIC if isinstance(found, type) and issubclass(found, BaseEstimator)]
# The checks fit hundreds of times, so the searches get small grids.
QUICK = {"TunedSVC": {"Cs": (1.0, 10.0), "gammas": (0.1, 1.0), "cv": 3}}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator(**QUICK.get(estimator.__name__, {})), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
