"""`train --epsilon` on invented tables, whose best possible scores are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.privacy import rows as weighted_rows
from veilfit.privacy.accountant import Accountant, Noisy


def invented(n_rows, seed=0, intercept=0.0):
    """A bend, an interaction, a category and an informative gap. Return the table and each row's true risk."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1, 1, (3, n_rows))
    ward, gap = rng.choice(["north", "south", "west"], n_rows), rng.random(n_rows) < 0.2
    risks = special.expit(intercept + 4 * a * b + np.where(gap, 1, 2 * c**2 - 1) + (ward == "west") - 0.3)
    table = pd.DataFrame({"a": a, "b": 50 + 9 * b, "c": np.where(gap, np.nan, c), "ward": ward})
    return table.assign(y=np.where(rng.random(n_rows) < risks, "yes", "no")), risks


NEW, RISKS = invented(3_000, seed=1)


def error(model):
    return np.abs(model.predict_proba(NEW)[:, 1] - RISKS).mean()


@pytest.fixture(scope="module")
def model():
    return veilfit.train(invented(5_000)[0], label="y", epsilon=1, seed=0)


def test_the_error_falls_as_epsilon_grows_and_interactions_are_caught(model):
    table = invented(5_000)[0]
    errors = [error(veilfit.train(table, label="y", epsilon=epsilon, seed=0)) for epsilon in (0.2, 100)]
    assert errors[0] > error(model) > errors[1]
    assert errors[1] < 0.04
    assert error(model) < 0.6 * error(veilfit.train(table, label="y", classifier="linear"))


def test_the_file_holds_the_guarantee_and_the_same_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = veilfit.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert (loaded.classifier, loaded.guarantee, loaded.embeds_rows) == (
        "private",
        "differential privacy",
        False,
    )
    assert (loaded.claim.epsilon, loaded.claim.delta, loaded.account) == (1, 1e-6, model.account)
    assert "any model by a factor of at most exp(1)" in loaded.statement


def test_a_rare_outcome_keeps_its_level_although_the_controls_weigh_less():
    table, risks = invented(8_000, intercept=-5)
    model = veilfit.train(
        table, label="y", epsilon=0.7, schema={"columns": {"y": {"categories": ["no", "yes"]}}}
    )
    assert any("weights" in charge for charge in model.account["charges"])
    assert model.predict_proba(NEW)[:, 1].mean() == pytest.approx(risks.mean(), rel=0.35)


def test_many_classes_get_calibrated_probabilities():
    rng = np.random.default_rng(0)
    centres, y = 1.6 * rng.normal(size=(5, 4)), rng.integers(5, size=6_000)
    X = centres[y] + rng.normal(size=(6_000, 4))
    best = special.softmax(-((X[4_000:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)
    chances = veilfit.train(X[:4_000], label=y[:4_000], epsilon=3).predict_proba(X[4_000:])
    assert log_loss(y[4_000:], chances) < log_loss(y[4_000:], best) + 0.1
    assert chances.max(axis=1).mean() == pytest.approx((chances.argmax(axis=1) == y[4_000:]).mean(), abs=0.04)


@pytest.mark.parametrize("with_age", [False, True])
def test_sparse_columns_get_slopes(with_age):
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (3_000, 200), density=0.04, random_state=rng, data_sampler=lambda size: np.ones(size)
    ).tocsr()
    age = rng.uniform(20, 80, 3_000)
    logits = X @ np.r_[[3.0, -3.0] * 20, np.zeros(160)] + with_age * (age - 50) / 8
    y = rng.random(3_000) < special.expit(logits)
    if with_age:
        X = pd.DataFrame(
            {f"w{j}": pd.arrays.SparseArray(x, fill_value=0.0) for j, x in enumerate(X.toarray().T)}
        )
        X = X.assign(age=age)
    model = veilfit.train(X[:2_400], label=y[:2_400], epsilon=5)
    assert (len(model.predictor.sloped), len(model.predictor.curved)) == (200, with_age)
    assert roc_auc_score(y[2_400:], model.predict_proba(X[2_400:])[:, 1]) > roc_auc_score(y, logits) - 0.05


def test_batches_on_disk_and_in_other_sizes_give_the_same_exact_answers(monkeypatch):
    """So a row's part does not depend on where it stands among the others."""
    table, answers = invented(1_500)[0], []

    def noiseless(self, purpose, exact, squared_sensitivity, rho):
        answers[-1].append(exact)
        return Noisy(exact.astype(float), np.sqrt(squared_sensitivity / (2 * rho)))

    monkeypatch.setattr(Accountant, "gaussian", noiseless)
    monkeypatch.setattr(
        Accountant, "frequent", lambda self, purpose, counts, *_: dict(sorted(counts.items()))
    )
    for rows in (table, table[::-1]):
        answers.append([])
        veilfit.train(rows, label="y", epsilon=3, seed=0)
        monkeypatch.setattr(weighted_rows, "_BATCH_ROWS", 499)
        monkeypatch.setattr(weighted_rows, "_HELD_BYTES", 0)
    assert len(answers[0]) > 40
    assert all(np.array_equal(*pair) for pair in zip(*answers, strict=True))


def test_too_few_cases_get_a_warning_that_says_what_to_expect(people):
    schema = {"columns": {"outcome": {"categories": ["ill", "well"]}}}
    with pytest.warns(VeilfitWarning, match="few for .* Expect the model to be"):
        model = veilfit.train(people, label="outcome", epsilon=0.1, schema=schema)
    assert np.isfinite(model.predict_proba(people)).all()


@pytest.mark.parametrize("classifier", ["auto", "logistic"])
def test_constant_empty_and_extreme_columns_give_finite_risks(classifier):
    table = invented(1_500)[0].assign(same=7, empty=np.nan, word="same")
    table["huge"] = np.resize([1e300, -1e300, 0.5], 1_500)
    table["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["a"] * 90, "D")
    for columns in (list(table), ["same", "y"], ["empty", "y"]):
        model = veilfit.train(table[columns], label="y", epsilon=4, classifier=classifier)
        assert model.predict_proba(table)[:, 1].mean() == pytest.approx(
            (table["y"] == "yes").mean(), abs=0.08
        )


def test_a_budget_is_charged_and_then_refuses(cli, people, tmp_path):
    people.to_csv(tmp_path / "people.csv", index=False)
    veilfit.budget(tmp_path / "budget", epsilon=12)
    words = ("train", "people.csv", "--label", "outcome", "--epsilon", "10", "--budget", "budget")
    assert "at most exp(10)" in cli(*words, "-o", "first").output
    with pytest.raises(InputError, match="budget"):
        veilfit.train(people, label="outcome", epsilon=10, budget=tmp_path / "budget")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 1, "classifier": "boost"}, "boost has no private form.*--classifier logistic"),
        ({"classifier": "private"}, "needs --epsilon"),
        ({"epsilon": 0}, "--epsilon must be"),
        ({"epsilon": 1, "delta": 0.5}, "--delta must be"),
        ({"delta": 1e-6}, "Without --epsilon"),
        ({"budget": "budget"}, "Without --epsilon"),
        ({"epsilon": 1, "label": None}, "--label"),
        ({"epsilon": 1, "counts": [[1, 2]]}, "needs each row's label"),
    ],
)
def test_what_has_no_private_form_is_refused(people, options, message):
    with pytest.raises(InputError, match=message):
        veilfit.train(people, **{"label": "outcome"} | options)


def test_a_release_takes_no_epsilon(people):
    with pytest.raises(InputError, match="release's guarantee"):
        veilfit.train(veilfit.protect(people, label="outcome", method="pca"), epsilon=1)


def test_the_estimator_follows_scikit_learn_and_leaves_its_input_alone():
    table = invented(2_000)[0]
    X, before = table.drop(columns="y"), table.copy()
    fitted = clone(veilfit.PrivateClassifier(epsilon=10)).fit(X, table["y"])
    assert (list(fitted.classes_), list(fitted.feature_names_in_)) == (["no", "yes"], list(X))
    assert (
        fitted.score(NEW.drop(columns="y"), NEW["y"]) > ((RISKS > 0.5) == (NEW["y"] == "yes")).mean() - 0.04
    )
    assert table.equals(before)
