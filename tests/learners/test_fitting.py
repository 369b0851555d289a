import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.metrics import roc_auc_score

import veilfit
from veilfit import InputError
from veilfit.learners.logits import LogitModel
from veilfit.models.choice import Request
from veilfit.models.training import fit_model
from veilfit.storage.state import Stored
from veilfit.tables.schema import Column, Schema, class_column


def linear(X, y):
    return veilfit.train(X, label=y, classifier="linear", seed=0)


def rare_outcome(n_rows, seed):
    """Three of twenty columns matter, one of them through a bend."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 20))
    risk = special.expit(-4.2 + X[:, 0] - 0.7 * X[:, 1] + np.abs(X[:, 2]))
    return X, (random.random(n_rows) < risk).astype(int), risk


@pytest.fixture(scope="module")
def fitted():
    return linear(*rare_outcome(2_000, 0)[:2])


def test_few_cases_give_nearly_the_true_risk(fitted):
    X, y, risk = rare_outcome(20_000, 1)
    found = fitted.predict_proba(X)[:, 1]
    assert roc_auc_score(y, found) > roc_auc_score(y, risk) - 0.03
    trained, labels, _ = rare_outcome(2_000, 0)
    assert fitted.predict_proba(trained)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.01)


def test_a_value_far_out_of_range_counts_as_the_edge(fitted):
    X = rare_outcome(2_000, 0)[0]
    edges = np.stack([X.min(axis=0), X.max(axis=0)])
    np.testing.assert_allclose(fitted.predict_proba(np.sign(edges) * 1e300), fitted.predict_proba(edges))


def test_sparse_and_dense_rows_score_alike(fitted):
    X = sparse.random_array((50, 20), density=0.2, random_state=0)
    np.testing.assert_allclose(fitted.predict_proba(X), fitted.predict_proba(X.toarray()))


def test_being_missing_is_learnt():
    table = pd.DataFrame({"dose": [np.nan, 1.0, 2.0, 3.0] * 20, "empty": np.nan, "flat": "a"})
    assert (linear(table, table["dose"].isna().to_numpy()).predict(table) == table["dose"].isna()).all()


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0, 1, 2, 2, 2], [0] * 9 + [1, 1, 2]])
@pytest.mark.parametrize("slope", [0, 1])
def test_classes_of_one_row_and_constant_columns(y, slope):
    X = slope * np.sqrt(np.arange(len(y)))[:, None]
    found = linear(X, y).predict_proba(X)
    np.testing.assert_allclose(found.mean(axis=0), np.bincount(y) / len(y), atol=0.01)


def test_knots_out_of_order_are_refused(fitted):
    state = fitted.predictor.to_state()
    with pytest.raises(InputError, match="out of order"):
        LogitModel.from_state(Stored({**state, "knots": state["knots"][::-1]}), 20, 2)


def test_the_contributors_likelihood_learns_curves_and_trees_from_candidate_labels():
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(encoding="utf-8")
    exec(re.search(r"## Adding a likelihood.*?```python\n(.*?)```", guide, re.DOTALL)[1], names := {})
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(900, 3)), columns=list("abc"))
    truth = np.where(table["c"] > 0.6, 2, table["a"] * table["b"] > 0)
    allowed = np.eye(3, dtype=bool)[truth] | (random.random((900, 3)) < 0.4)
    schema, label = Schema(tuple(Column(name, "number") for name in table)), class_column("y", list("xyz"))
    model = fit_model(schema, table, label, names["Candidates"](allowed, 3), Request(seed=0))
    assert (model.predict_proba(table).argmax(axis=1) == truth).mean() > 0.93


def test_rows_of_one_person_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(600, 4)), columns=list("abcd"))
    table = people.assign(patient=range(600), y=random.random(600) < 0.3).loc[np.arange(3000) % 600]
    model = veilfit.train(table, label="y", person="patient", seed=0)
    assert model.predict_proba(people)[:, 1].std() < 0.2  # Learning each person by heart gives 0.46.
