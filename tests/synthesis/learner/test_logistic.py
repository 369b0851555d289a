"""Private logistic regression, against statsmodels and against the coefficients that made the labels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import veilfit

TRUTH = np.array([0.04, 0.8, -0.5])
SCHEMA = {"columns": {"y": {"categories": [0, 1]}}}


def invented(n_rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(55, 12, n_rows).round()
    table = pd.DataFrame({"age": age, "flag": rng.random(n_rows) < special.expit((age - 70) / 9)})
    table["dose"] = rng.gamma(3, 0.4, n_rows).round(2)
    return table.assign(y=(rng.random(n_rows) < special.expit(table.to_numpy(float) @ TRUTH - 2.7)) * 1)


def fitted(table, epsilon, against=0, **options):
    """Return each number's effect on the log odds of the class 1, and its standard error."""
    model = veilfit.train(
        table, label="y", classifier="logistic", epsilon=epsilon, **{"schema": SCHEMA} | options
    )
    numbers = [place for place, term in enumerate(model.predictor.terms) if term.level == -1]
    return np.array(model.predictor.contrast(1, against))[:, numbers]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_large_epsilon_gives_the_plain_fit(n_classes):
    table = invented(3_000, 0)
    table.loc[(table["dose"] > 1) & (table.index % 3 == 0), "y"] = n_classes - 1
    plain = sm.MNLogit(table["y"], sm.add_constant(table.drop(columns="y").astype(float))).fit(disp=0)
    expected, errors = plain.params[0][1:].to_numpy(), plain.bse.iloc[1:, 0].to_numpy()
    effects, found = fitted(table, 1_000, schema=None)
    assert np.abs((effects - expected) / errors).max() < 0.4
    assert (found / errors).tolist() == pytest.approx([1.1] * 3, abs=0.15)


@pytest.mark.parametrize(("n_rows", "most_wider"), [(300, np.inf), (3_000, 3)])
def test_intervals_cover_the_truth(n_rows, most_wider):
    fits = [fitted(invented(n_rows, seed), 1) for seed in range(12)]
    effects, errors = np.array([fit for fit in fits if fit.shape == (2, 3)]).swapaxes(0, 1)
    assert (np.abs(effects - TRUTH) < 1.96 * errors).mean() > 0.85
    assert np.median(errors / fitted(invented(n_rows, 0), None)[1]) < most_wider


def test_copies_of_a_persons_row_do_not_narrow_an_interval():
    table = invented(1_000, 0)
    copies = table.rename_axis("who").reset_index().loc[np.repeat(table.index, 4)]
    assert (fitted(copies, 300, person="who")[1] > 0.95 * fitted(table, None)[1]).all()


def test_equal_columns_get_wide_intervals_and_the_others_do_not():
    table = invented(4_000, 0)
    effects, errors = fitted(table.assign(again=table["dose"]), 10)
    assert effects[2] + effects[3] == pytest.approx(TRUTH[2], abs=0.25)
    assert errors[2:].min() > 1
    assert (errors[:2] < 2 * fitted(table, None)[1, :2]).all()


def test_a_column_that_separates_the_classes_has_a_finite_ratio_with_a_wide_interval():
    table = invented(2_000, 0)
    effects, errors = fitted(table.assign(y=table["flag"] * 1), 10)
    assert 3 < effects[1] < 30
    assert errors[1] > 0.5


def test_the_interval_of_a_skewed_count_holds_the_plain_fit_though_its_tail_weighs_less():
    rng = np.random.default_rng(0)
    visits = rng.negative_binomial(0.6, 0.15, 8_000)
    table = pd.DataFrame({"visits": visits, "age": rng.integers(20, 80, len(visits))})
    table["y"] = (rng.random(len(visits)) < special.expit(0.9 * np.log1p(visits) - 2.5)) * 1
    plain = sm.Logit(table["y"], sm.add_constant(table[["visits", "age"]])).fit(disp=0).params["visits"]
    for _ in range(3):
        effects, errors = fitted(table, 1)
        assert abs(effects[0] - plain) < 1.96 * errors[0] < plain
