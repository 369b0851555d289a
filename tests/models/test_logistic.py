"""Plain logistic regression, against statsmodels and against the truth that made the rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import veilfit
from veilfit.errors import InputError, VeilfitWarning
from veilfit.learners.logistic.fitting import fit_terms
from veilfit.learners.logistic.terms import Term
from veilfit.models.odds import odds_ratios


def patients(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(20, 90, n), "dose": rng.lognormal(-7, 1, n)})
    table["ward"] = rng.choice(["east", "north", "west"], n, p=[0.2, 0.5, 0.3])
    logits = (table["age"] - 80) / 20 + 150 * table["dose"] + 0.7 * (table["ward"] == "west")
    table["ill"] = np.where(rng.logistic(size=n) < logits, "yes", "no")
    return table


def design(table):
    wards = pd.get_dummies(table["ward"], dtype=float).drop(columns="north")
    return sm.add_constant(pd.concat([table[["age", "dose"]], wards], axis=1))


def train(data, **options):
    return veilfit.train(data, label="ill", classifier="logistic", **options)


def ratios(model, positive=1, against=0):
    found = odds_ratios(model.predictor, model.schema, positive, against)
    return {(each.column, each.level): each for each in found}


def logs(found):
    return np.log([[each.odds_ratio, *each.interval] for each in found.values()])


def assert_same(found, reference):
    expected = np.column_stack([reference.params, reference.conf_int()])[1:]
    np.testing.assert_allclose(logs(found), expected, rtol=1e-6, atol=1e-7)


def test_ratios_intervals_and_risks_equal_statsmodels(tmp_path):
    table = patients()
    train(table).save(tmp_path / "model")
    model, reference = veilfit.load(tmp_path / "model"), sm.Logit(table["ill"] == "yes", design(table)).fit()
    found = ratios(model)
    assert list(found) == [("age", None), ("dose", None), ("ward", "east"), ("ward", "west")]
    assert found["ward", "east"].reference == "north"
    assert_same(found, reference)
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], reference.predict(), atol=1e-7)


def test_intervals_by_person_equal_statsmodels_clustered_ones():
    table = patients(500).assign(patient=np.arange(500))
    table = table.loc[table.index.repeat(1 + table.index % 5)].reset_index(drop=True)
    table.loc[::7, "ill"] = "yes"
    fit = sm.Logit(table["ill"] == "yes", design(table)).fit
    model = train(table, person="patient")
    assert "patient" not in model.schema.names
    assert_same(ratios(model), fit(cov_type="cluster", cov_kwds={"groups": table["patient"]}))


def test_a_category_of_one_person_gets_the_interval_of_one_row():
    """Their rows' scores sum to 0, so the plain sandwich would call this ratio nearly exact."""
    table = patients(600).assign(patient=np.arange(600))
    visits = table[:40].assign(patient=-1, ward="annex", age=60, ill=["yes", "no"] * 20)
    low, high = ratios(train(pd.concat([table, visits]), person="patient"))["ward", "annex"].interval
    assert high / low > np.exp(2 * 1.96 * 2) * 0.99


def test_many_classes_equal_statsmodels_for_any_pair():
    table = patients()
    table.loc[(table.index % 3 == 0) & (table["age"] % 7 < 5), "ill"] = "unsure"
    codes = table["ill"].map({"unsure": 0, "no": 1, "yes": 2})
    reference = sm.MNLogit(codes, design(table)).fit()
    effects, errors = reference.params[1].to_numpy()[1:], reference.bse[1].to_numpy()[1:]
    expected = effects[:, None] + errors[:, None] * special.ndtri([0.5, 0.025, 0.975])
    np.testing.assert_allclose(logs(ratios(train(table), positive=2, against=1)), expected, rtol=1e-6)


def test_missing_values_get_one_term_where_two_columns_share_them():
    table = patients()
    gaps = table.index % 4 == 0
    table.loc[gaps, ["age", "dose"]] = np.nan
    X = design(table).fillna(table[["age", "dose"]].mean())
    X.insert(2, "gaps", gaps * 1.0)
    found = ratios(train(table))
    assert ("age", "(missing)") in found
    assert_same(found, sm.Logit(table["ill"] == "yes", X).fit())


def test_a_value_unseen_in_training_has_the_mean_effect():
    table = patients()
    model = train(table)
    odds = special.logit(model.predict_proba(table.assign(dose=0.001))[:, 1])
    blank = pd.DataFrame({"age": [np.nan], "dose": [0.001], "ward": ["annex"]})
    assert special.logit(model.predict_proba(blank)[0, 1]) == pytest.approx(odds.mean())


@pytest.mark.parametrize("person", [None, "patient"])
def test_equal_columns_and_a_category_with_no_case_leave_the_other_ratios(person):
    table = patients().assign(patient=lambda table: table.index // 2)
    annex = table[:12].assign(ward="annex", ill="no")
    options = {"person": person} if person else {"drop": "patient"}
    with pytest.warns(VeilfitWarning, match='no limit on an odds ratio of "age", "ward", "years"'):
        model = train(pd.concat([table, annex]).assign(years=lambda table: table["age"]), **options)
    found, plain = ratios(model), ratios(train(table, **options))
    for term in [("age", None), ("years", None), ("ward", "annex")]:
        low, high = found[term].interval
        assert 0 < low < 1e-3 < 1e3 < high < np.inf
    together = found["age", None].odds_ratio * found["years", None].odds_ratio
    assert together == pytest.approx(plain["age", None].odds_ratio, abs=1e-3)
    assert found["ward", "west"].interval == pytest.approx(plain["ward", "west"].interval, rel=0.01)
    assert model.predict_proba(annex.assign(years=annex["age"]))[:, 1].min() > 1e-3


@pytest.mark.parametrize("people", [None, np.arange(400) // 2])
def test_complete_separation_is_finite_and_wide(people):
    x = np.random.default_rng(0).normal(size=(400, 1))
    fit = fit_terms([Term(0)], x, (x[:, 0] > 0).astype(int), people=people)
    (effect,), (error,) = fit.predictor.contrast(1, 0)
    assert fit.undetermined.all()
    assert 3 < effect < error < np.inf


def test_intervals_of_randomised_labels_cover_the_true_labels_fit_though_the_model_is_wrong():
    rng, covered = np.random.default_rng(0), []

    def draw(n):
        X = np.column_stack([rng.normal(size=n), rng.random(n) < 0.3])
        return X, rng.logistic(size=n) < 2 * np.maximum(X[:, 0], 0) - X[:, 1] / 2 - 2.5

    X, labels = draw(200_000)
    truth = sm.Logit(labels, sm.add_constant(X)).fit().params[1:]
    for _ in range(100):
        X, labels = draw(5000)
        labels ^= rng.random(5000) < 0.2
        fit = fit_terms([Term(0), Term(1)], X, labels.astype(int), flip_rate=0.2)
        effects, errors = fit.predictor.contrast(1, 0)
        covered.append(np.abs(effects - truth) < 1.96 * errors)
    assert np.mean(covered, axis=0).min() >= 0.92


def test_a_labels_release_widens_the_intervals():
    table = patients(4000)
    release = veilfit.protect(table, label="ill", method="labels", epsilon=2)
    real, released = logs(ratios(train(table))), logs(ratios(train(release)))
    assert (np.ptp(released, axis=1) > 1.2 * np.ptp(real, axis=1)).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "synthetic"}, "rows are synthetic"),
        ({"method": "anonymize", "k": 5, "quasi": ["age"]}, "generalising"),
        ({"method": "labels", "epsilon": 0.05}, "too little"),
        ({"method": "labels", "epsilon": 9, "person": "patient"}, "several rows"),
    ],
)
def test_intervals_that_would_be_too_narrow_are_withheld(options, reason):
    table = patients().assign(**({"patient": np.arange(1500) // 2} if "person" in options else {}))
    predictor = train(veilfit.protect(table, label="ill", **options)).predictor
    assert predictor.covariance is None
    assert reason in predictor.caveat


def test_few_cases_are_warned_of_and_too_many_terms_refused():
    with pytest.warns(VeilfitWarning, match="few for 4 coefficients"):
        train(patients(100))
    with pytest.raises(InputError, match="2,101 coefficients"):
        fit_terms([Term(0)] * 2100, np.zeros((2, 1)), np.arange(2))
