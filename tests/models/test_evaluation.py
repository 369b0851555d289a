from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.models import evaluation
from veilfit.tables.schema import Column


def evaluated(truth, scores, step):
    label = Column("y", "category", tuple(map(str, range(scores.shape[1]))))
    frame = pd.DataFrame({"y": pd.Categorical(truth.astype(str))})
    batches = (slice(start, start + step) for start in range(0, len(truth), step))
    tallies = (evaluation.Tally.of(label, scores[rows], frame[rows]) for rows in batches)
    return reduce(evaluation.Tally.merge, tallies).evaluation(label)


@given(st.integers(0, 999), st.integers(2, 5), st.integers(7, 100))
def test_equals_scikit_learn_in_any_batches(seed, n_classes, step):
    rng = np.random.default_rng(seed)
    truth, scores = rng.permutation(80) % n_classes, rng.integers(0, 6, (80, n_classes)).astype(float)
    found, predicted = evaluated(truth, scores, step), scores.argmax(axis=1)
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truth, predicted, average=None, zero_division=0
    )
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert found.auc == pytest.approx(metrics.roc_auc_score(np.eye(n_classes)[truth], scores))
    assert found.g_mean == pytest.approx(stats.gmean(recall) if recall.all() else 0)
    ours = [(c.precision, c.recall, c.support) for c in found.classes.values()]
    np.testing.assert_allclose(ours, np.column_stack([precision, recall, support]))


def test_thinned_scores_keep_the_auc(monkeypatch):
    monkeypatch.setattr(evaluation, "_EXACT_SCORES", 8000)
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 60_000)
    margin = truth + rng.normal(size=len(truth))
    found = evaluated(truth, np.column_stack([-margin, margin]), 3000)
    assert found.auc == pytest.approx(metrics.roc_auc_score(truth, margin), abs=2e-3)


@pytest.fixture(scope="module")
def model(make_people):
    return veilfit.train(make_people(), label="outcome", seed=0)


def test_labels_in_another_case_are_the_same(model, people):
    assert model.evaluate(people.assign(outcome=" " + people["outcome"].str.upper())) == model.evaluate(
        people
    )


@pytest.mark.parametrize(("suffix", "cause"), [(".", "end in a dot"), ("ness", "other values")])
def test_labels_that_differ_are_never_scored_as_zero(model, people, suffix, cause):
    with pytest.raises(InputError, match=f"differ from the model's classes.*{cause}"):
        model.evaluate(people.assign(outcome=people["outcome"] + suffix))


def test_rows_with_no_label_are_reported(model, people):
    people.loc[:9, "outcome"] = None
    with pytest.warns(VeilfitWarning, match="Left out 10 rows with no label"):
        assert model.evaluate(people) == model.evaluate(people[10:])
