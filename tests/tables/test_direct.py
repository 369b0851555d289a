import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from veilfit import InputError
from veilfit.tables.features.direct import DirectReader
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_source

COLUMNS = [
    Column("", "number"),
    Column("", "integer", bounds=(0, 2)),
    Column("", "number", missing=("999",)),
    Column("", "number", percent=True),
    Column("", "boolean"),
    Column("", "date"),
    Column("", "category", ("1", "2", "NA", "a")),
    Column("", "category", ("a", "b"), aliases=(("1", "a"),)),
]
CELLS = [
    ([0, 1], ["int8", "bool", "boolean", "float32", "category", "object"]),
    ([1, 2, 999, 20240131], ["int64", "Int64", "category", "object", "int64[pyarrow]"]),
    ([0.0, 1.0, 1.5, -3.0, None], ["float64", "Float64", "object", "Sparse[float64]"]),
    ([1.0, np.inf], ["float64"]),
    (["a", "1", "NA", None], ["object", "string", "category"]),
    (["a", " a", "A", "b", "", "?", "1,5"], ["object", "category"]),
    (["a", 1, True, 1.0], ["object"]),
]


def outcome(read):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return read(), sorted(str(each.message) for each in caught)
        except InputError as error:
            return np.zeros(0), str(error)


@given(st.randoms(use_true_random=True), st.sampled_from([1, 3, 70]), st.booleans())
@settings(max_examples=100)
def test_it_gives_the_values_warnings_and_errors_of_the_usual_way(random, n_rows, as_array):
    schema = Schema(tuple(Column(**vars(random.choice(COLUMNS)) | {"name": name}) for name in "pq"))
    table = pd.DataFrame(index=range(n_rows))
    for name in random.choice(["pq", "qpr"]):
        cells, dtypes = random.choice(CELLS)
        table[name] = pd.Series(random.choices(cells, k=n_rows), dtype=random.choice(dtypes))
    table = table.to_numpy() if as_array else table
    found, said = outcome(lambda: DirectReader(schema).read(table))
    if found is not None:
        expected, usual = outcome(lambda: schema.numbers(conform(open_source(table), schema).collect()))
        assert said == usual
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix, lambda X: pd.DataFrame(X, columns=["p", "q"])])
def test_plain_numbers_are_not_typed_again(form, monkeypatch):
    monkeypatch.delattr("veilfit.tables.features.direct.conform")
    X = np.array([[0, 1.5], [np.nan, 0]])
    found = DirectReader(Schema((Column("p", "integer"), Column("q", "number")))).read(form(X))
    np.testing.assert_array_equal(sparse.csr_array(found).toarray(), X)
