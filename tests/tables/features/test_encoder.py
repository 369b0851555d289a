import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from veilfit import TableEncoder, VeilfitWarning


def test_equals_scikit_learn(people):
    table = people[["weight", "ward"]]
    theirs = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["weight"]), (OneHotEncoder(), ["ward"])
    )
    np.testing.assert_allclose(TableEncoder().fit_transform(table), theirs.fit_transform(table))


def test_columns_are_matched_by_name_and_the_table_is_left_alone(people):
    before, encoder = people.copy(), TableEncoder().fit(people)
    other = people[people.columns[::-1]].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(people))
    pd.testing.assert_frame_equal(people, before)


def test_an_unseen_category_counts_as_missing():
    encoder = TableEncoder().fit(pd.DataFrame({"ward": ["a", "b", None]}))
    with pytest.warns(VeilfitWarning, match="In 1 row, .* did not see"):
        assert encoder.transform(pd.DataFrame({"ward": ["c", "B"]})).tolist() == [[0, 0, 1], [0, 1, 0]]


def test_sparse_stays_sparse():
    matrix = sparse.random_array((20, 30), density=0.1, format="csr", random_state=0)
    assert (TableEncoder().fit_transform(matrix) != matrix).nnz == 0
