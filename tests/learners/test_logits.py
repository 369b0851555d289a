import numpy as np
import pytest
from scipy import sparse

from veilfit import InputError
from veilfit.learners.logits import LogitModel
from veilfit.storage.state import Stored


def counts_model_of_format_2():
    """A number, a category with codes 1 and 4 listed, a rare column, and a column that it does not use."""
    terms = [
        {"column": 2, "knots": np.array([0.0, 10]), "categorical": False},
        {"column": 0, "knots": np.array([1.0, 4]), "categorical": True},
    ]
    basis = {"terms": terms, "rare_columns": np.array([3]), "rare_scales": np.array([2.0])}
    values = np.array([1.0, 2, 3, 10, 20, 30, 100])[:, None]
    return {"basis": basis, "cell_values": values, "intercept": np.array([0.5]), "forests": []}


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_counts_model_of_format_2_keeps_its_logits(form):
    rows = [
        [1, 7, 5, 0],
        [4, 0, np.nan, 1],
        [0, 0, 99, -9],
        [2, 0, 0, np.nan],
        [9, 0, -1, 0],
        [np.nan, 0, 0, 0],
    ]
    found = LogitModel.from_state(Stored(counts_model_of_format_2()), 4, 2).logits(form(np.array(rows)))
    np.testing.assert_allclose(found[:, 0] - 0.5, [10 + 1.5, 20 + 3 + 50, 30 + 2 - 100, 31, 31, 31])


@pytest.mark.parametrize("n_values", [0, 3, 6, 8])
def test_one_with_too_few_or_too_many_values_is_refused(n_values):
    with pytest.raises(InputError, match="damaged"):
        LogitModel.from_state(
            Stored(counts_model_of_format_2() | {"cell_values": np.ones((n_values, 1))}), 4, 2
        )
