import numpy as np
import pandas as pd
import pytest

from veilfit.learners.boost.estimator import BoostClassifier


def test_categories_and_missing_values_are_used_as_such():
    rng = np.random.default_rng(0)
    code, dose = rng.integers(0, 12, 1600), np.where(rng.random(1600) < 0.2, np.nan, rng.random(1600))
    table, y = pd.DataFrame({"ward": [f"w{c}" for c in code], "dose": dose}), (code % 2 == 0) | np.isnan(dose)
    assert BoostClassifier(random_state=0).fit(table[:1200], y[:1200]).score(table[1200:], y[1200:]) == 1


def test_it_stops_before_learning_noise():
    rng = np.random.default_rng(0)
    model = BoostClassifier(random_state=0).fit(rng.normal(size=(3000, 8)), rng.random(3000) < 0.3)
    assert np.abs(model.predict_proba(rng.normal(size=(500, 8)))[:, 1] - 0.3).mean() < 0.04


@pytest.mark.parametrize("values", [(1, 2), (0, 1), (-1, 1), (-2, -1), (1, 2, 3)])
def test_a_small_table_can_split_off_any_value_of_a_coded_column(values):
    coded = np.resize(np.array(values, float), (300, 1))
    for value in values:
        assert (
            BoostClassifier(random_state=0)
            .fit(coded, coded[:, 0] == value)
            .score(coded, coded[:, 0] == value)
            == 1
        )
