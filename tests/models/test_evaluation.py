from functools import reduce

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import calibration, metrics

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.models import evaluation
from veilfit.models.metrics import ClassScores
from veilfit.tables.schema import Column


def evaluated(truth, scores, step):
    label = Column("y", "category", tuple(map(str, range(scores.shape[1]))))
    frame = pd.DataFrame({"y": pd.Categorical(truth.astype(str))})
    batches = (slice(start, start + step) for start in range(0, len(truth), step))
    tallies = (evaluation.Tally.of(label, scores[rows], frame[rows]) for rows in batches)
    return reduce(evaluation.Tally.merge, tallies).evaluation(label, probabilistic=True)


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
    areas = metrics.average_precision_score(np.eye(n_classes)[truth], scores, average=None)
    np.testing.assert_allclose([c.average_precision for c in found.classes.values()], areas)


def test_brier_and_calibration_equal_scikit_learn():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 9, 1000)
    truth = (rng.random(1000) < risk).astype(int)
    found = evaluated(truth, np.column_stack([1 - risk, risk]), 300).classes["1"]
    observed, predicted = calibration.calibration_curve(truth, risk, n_bins=10, strategy="quantile")
    assert found.brier == pytest.approx(metrics.brier_score_loss(truth, risk))
    assert found.mean_probability == pytest.approx(risk.mean())
    bins = [(each.predicted, each.observed, each.rows) for each in found.calibration]
    np.testing.assert_allclose(bins, np.column_stack([predicted, observed, np.full(10, 100)]))


def test_thinned_scores_keep_the_auc(monkeypatch):
    monkeypatch.setattr(evaluation, "_EXACT_SCORES", 16_000)
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 60_000)
    margin = truth + rng.normal(size=len(truth))
    found = evaluated(truth, np.column_stack([-margin, margin]), 3000)
    assert found.auc == pytest.approx(metrics.roc_auc_score(truth, margin), abs=2e-3)
    area = metrics.average_precision_score(truth, margin)
    assert found.classes["1"].average_precision == pytest.approx(area, abs=2e-3)


@pytest.fixture(scope="module")
def model(make_people):
    return veilfit.train(make_people(), label="outcome", seed=0)


def test_labels_in_another_case_are_the_same(model, people):
    assert model.evaluate(people.assign(outcome=" " + people["outcome"].str.upper())) == model.evaluate(
        people
    )


@pytest.mark.parametrize("suffix", ["ness", "+", "-"])
def test_labels_that_differ_are_never_scored_as_zero(model, people, suffix):
    with pytest.raises(InputError, match="differ from the model's classes"):
        model.evaluate(people.assign(outcome=people["outcome"] + suffix))


@pytest.mark.parametrize("spelling", ["{}.", "{};", "'{}'"])
def test_punctuation_around_a_label_is_ignored_aloud(model, people, spelling):
    with pytest.warns(VeilfitWarning, match="In 400 rows.*punctuation"):
        found = model.evaluate(people.assign(outcome=people["outcome"].map(spelling.format)))
    assert found == model.evaluate(people)


def test_a_subgroup_has_the_figures_of_its_rows_alone(model, people, monkeypatch):
    monkeypatch.setattr("veilfit.tables.dataset.batch_rows", lambda width: 64)
    people["site"] = np.resize([10, 9, None], len(people))
    shouting = people.assign(ward=people["ward"].where(people.index < 300, people["ward"].str.upper()))
    found = model.evaluate(shouting, by=["Ward", "site"], positive="ill", threshold=0.1)
    assert list(found.by["site"]) == ["9", "10", "(missing)"]
    assert list(found.by["ward"]) == ["Cardiology", "Oncology", "Renal unit"]
    for ward, rows in people.groupby("ward"):
        assert found.by["ward"][ward] == model.evaluate(rows, positive="ill", threshold=0.1)
    assert found.to_dict()["by"]["site"]["9"].keys() == model.evaluate(people).to_dict().keys()
    assert "Renal unit" in str(found)


def test_a_subgroup_of_one_class_has_no_auc(model, people):
    well = model.evaluate(people, by="outcome").by["outcome"]["well"]
    assert (well.auc, well.classes["ill"].average_precision) == (None, None)


def test_a_date_names_its_subgroup_without_a_time(model, people):
    assert list(model.evaluate(people[:1], by="admitted").by["admitted"]) == ["2022-04-08"]


def test_too_many_subgroups_are_refused(model, people):
    with pytest.raises(InputError, match=r'"weight".*Band them'):
        model.evaluate(people, by="weight")


def test_rows_with_no_label_are_reported(model, people):
    people.loc[:9, "outcome"] = None
    with pytest.warns(VeilfitWarning, match="Left out 10 rows with no label"):
        assert model.evaluate(people) == model.evaluate(people[10:])


def risks_and_outcomes(n_rows, rng, slope=1.0, shift=0.0):
    logits = rng.normal(-2, 1.2, n_rows)
    risk = special.expit(logits)
    return (rng.logistic(size=n_rows) < slope * (logits + 2) - 2 + shift).astype(int), np.column_stack(
        [1 - risk, risk]
    )


def test_a_classes_auc_interval_is_as_wide_as_its_spread_over_samples():
    rng = np.random.default_rng(0)
    samples = (risks_and_outcomes(400, rng) for _ in range(400))
    aucs, ends = zip(
        *(ClassScores.of(scores[:, 1], truth == 1).auc() for truth, scores in samples), strict=True
    )
    low, high = np.transpose(ends)
    assert np.mean((low < np.mean(aucs)) & (np.mean(aucs) < high)) >= 0.92
    assert np.mean(high - low) == pytest.approx(2 * 1.96 * np.std(aucs), rel=0.2)


def test_the_calibration_slope_equals_statsmodels():
    truth, scores = risks_and_outcomes(2000, np.random.default_rng(0), slope=0.6)
    reference = sm.Logit(truth, sm.add_constant(special.logit(scores[:, 1]))).fit()
    found = evaluated(truth, scores, 700).classes["1"]
    expected = reference.params[1], *reference.conf_int()[1]
    assert (found.calibration_slope, *found.slope_interval) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "slope", "shift", "fault"),
    [
        (5000, 1, 0, None),
        (60, 1, 0.4, None),
        (5000, 0.5, 0.2, "too extreme"),
        (5000, 1, -0.6, "they average"),
    ],
)
def test_risks_are_called_off_only_when_clearly_so(n_rows, slope, shift, fault):
    found = evaluated(
        *risks_and_outcomes(n_rows, np.random.default_rng(0), slope, shift), 5000
    ).miscalibration()
    assert found is None if fault is None else fault in found


def test_positive_puts_its_classes_auc_in_the_headline_and_wrong_risks_are_warned_of():
    X = np.random.default_rng(0).normal(size=(900, 2))
    labels = np.where(X[:, 0] > 0.5, "a", np.where(np.arange(900) % 3, "b", "c"))
    model = veilfit.train(X, label=labels, classifier="logistic")
    result = model.evaluate(X, label=labels, positive="c")
    auc = metrics.roc_auc_score(labels == "c", model.predict_proba(X)[:, 2])
    assert f'AUC {auc:.3f} for "c"' in str(result).splitlines()[0]
    assert result.to_dict()["classes"]["c"]["auc"] == pytest.approx(auc) != result.auc
    with pytest.warns(VeilfitWarning, match='risks of "c" are clearly off'):
        model.evaluate(X, label=np.where(labels == "b", "c", labels), positive="c")
