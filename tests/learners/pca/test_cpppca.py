import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from veilfit import C45Classifier, CPPPCAClassifier


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_it_equals_scikit_learns_pipeline_around_a_classifier_that_ignores_sign_and_scale(form):
    X, y = load_wine(return_X_y=True)
    peer = make_pipeline(StandardScaler(), PCA(0.7), LinearDiscriminantAnalysis()).fit(X[::2], y[::2])
    with config_context(transform_output="pandas"):
        model = CPPPCAClassifier(LinearDiscriminantAnalysis(), 0.7).fit(form(X[::2]), y[::2])
        found = model.predict_proba(form(X))
    assert_allclose(found, peer.predict_proba(X), atol=1e-9)


def test_it_has_the_methods_of_its_classifier():
    assert hasattr(CPPPCAClassifier(), "decision_function")
    assert not hasattr(CPPPCAClassifier(C45Classifier()), "decision_function")
    assert hasattr(CPPPCAClassifier(C45Classifier()), "predict_proba")


@pytest.mark.filterwarnings("ignore:.*training did not see")
def test_adult_goes_in_as_it_is_and_columns_match_by_name(adult):
    train, test = adult
    model = CPPPCAClassifier(LogisticRegression()).fit(
        train.drop(columns="income")[:6000], train["income"][:6000]
    )
    assert model.score(test[test.columns[-2::-1]], test["income"]) > 0.83
