import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.errors import InputError, VeilfitWarning
from veilfit.learners.supervision import read_supervision

GROUPS = ["007", "7", "007", "7", "7"]


def totals(rows, index=("7", "007"), columns=("yes", "no")):
    return pd.DataFrame(rows, index=list(index), columns=list(columns))


def read(counts=None, proportions=None, y=None, groups=GROUPS, noise_variance=0.0):
    return read_supervision(len(groups), y, groups, counts, proportions, noise_variance)


@given(
    ids=st.lists(st.integers(-(2**62), 2**62) | st.text(max_size=3), min_size=1, max_size=6, unique=True),
    seed=st.integers(0, 99),
)
def test_each_row_gets_the_counts_of_its_own_group(ids, seed):
    rng = np.random.default_rng(seed)
    groups = [ids[position] for position in rng.integers(len(ids), size=30)]
    labels = rng.integers(3, size=30)
    truth = {group: np.bincount(labels[[g == group for g in groups]], minlength=3) for group in groups}
    table = pd.DataFrame(list(truth.values()), index=pd.Index(list(truth), dtype=object))
    known = read(table.sample(frac=1, random_state=seed)[[2, 0, 1]], groups=[*groups, None])
    assert known.groups[-1] == -1
    np.testing.assert_array_equal(known.counts[known.groups[:-1]], [truth[group] for group in groups])


@pytest.mark.parametrize(
    "counts",
    [
        totals([[3, 0], [1, 1]]),
        totals([[3, 0], [1, 1]]).astype("Int64"),
        {"7": {"yes": 3}, "007": {"no": 1, "yes": 1}},
        pl.DataFrame({"id": ["7", "007"], "yes": [3, 1], "no": [0, 1]}),
        pa.table({"id": ["7", "007"], "yes": [3, 1], "no": [0, 1]}),
    ],
)
@pytest.mark.parametrize("column", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_containers(counts, column):
    known = read(counts, groups=column(GROUPS))
    assert known.classes.tolist() == ["no", "yes"]
    assert known.group_ids.tolist() == ["007", "7"]
    assert known.counts.tolist() == [[1, 1], [0, 3]]


@pytest.mark.parametrize(
    ("groups", "index"),
    [
        (np.array([1.0, 2.0, np.nan]), pd.Index([2, 1])),
        (pl.Series([2**60, 2**60 + 1, None]), pd.Index([2**60 + 1, 2**60])),
        ([("a", 1), ("a", 2), None], pd.MultiIndex.from_tuples([("a", 2), ("a", 1)])),
        (np.array(["2020", "2021", "NaT"], dtype="datetime64[ns]"), pd.to_datetime(["2021", "2020"])),
    ],
)
def test_ids_of_other_types(groups, index):
    known = read(pd.DataFrame([[1, 0], [0, 1]], index=index), groups=groups)
    assert known.groups.tolist() == [0, 1, -1]
    assert known.counts.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_minus_one_is_a_class(missing):
    known = read_supervision(3, [1, missing, -1], None, None, None)
    assert known.classes.tolist() == [-1, 1]
    assert known.labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": totals([[3, 0]], index=["7"])}, 'no counts for group "007"'),
        ({"counts": totals([[3, 0], [1, 1]], index=[7, 8])}, "read both as text"),
        ({"counts": totals([[3, 0], [1, 1], [1, 1]], index=["7", "007", "x"])}, 'no rows for group "x"'),
        ({"counts": totals([[3, 0], [1, 1], [3, 0]], index=["7", "007", "7"])}, '"7" more than once'),
        ({"counts": totals([[3, 0], [1, 1]], index=["7", None])}, "no group id"),
        ({"counts": totals([[3, 1], [1, 1]])}, 'group "7" add up to more'),
        ({"counts": totals([[3, 0], [1, 0]])}, 'group "007" add up to fewer.*"other"'),
        ({"counts": totals([[4, -1], [1, 1]])}, 'group "7" are negative'),
        ({"counts": totals([[3, None], [1, 1]])}, 'group "7" have an empty'),
        ({"counts": totals([[3, "few"], [1, 1]])}, '"no" of the counts is not numeric'),
        ({"counts": totals([[3], [1]], columns=["yes"])}, "one class only"),
        ({"counts": totals([[3, 0], [1, 1]], columns=["a", "a"])}, "two columns"),
        ({"counts": np.array([[3, 0], [1, 1]])}, "must name its groups"),
        ({"counts": totals([[3, 0], [1, 1]]), "y": [None, "no", None, None, None]}, 'In group "7", more'),
        (
            {"counts": totals([[3, 0], [1, 1]]), "y": ["No", None, None, None, None]},
            "position 0 of y is none",
        ),
        ({"counts": totals([[3, 0], [1, 1]]), "y": ["no"]}, "length 1"),
        ({"proportions": totals([[0.5, 0.4], [0.5, 0.5]])}, 'group "7" fall short.*"other"'),
        ({"proportions": totals([[0.5, 0.6], [0.5, 0.5]])}, 'group "7" exceed'),
        ({"proportions": totals([[1, 0], [1, 0]]), "counts": totals([[3, 0], [1, 1]])}, "Pass one"),
        ({}, "Pass both"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(InputError, match=message):
        read(**arguments)


@pytest.mark.parametrize("unit", [1, 100])
def test_rounded_shares_are_rescaled(unit):
    known = read(proportions=totals([[0.33, 0.66], [0.5, 0.5]]) * unit)
    np.testing.assert_allclose(known.counts, [[1, 1], [2, 1]])


def test_rounded_shares_leave_room_for_the_labelled_rows():
    known = read(proportions=totals([[0.33, 0.67], [0.5, 0.5]]), y=[None, "yes", None, None, None])
    np.testing.assert_allclose(known.counts, [[1, 1], [2, 1]])


def test_counts_of_the_unlabelled_rows_alone_are_recognised():
    with pytest.warns(VeilfitWarning, match="unlabelled rows"):
        known = read(totals([[2, 0], [1, 1]]), y=[None, "no", None, None, None])
    assert known.counts.tolist() == [[1, 1], [1, 2]]


def test_noisy_counts_are_kept_as_they_are():
    assert read(totals([[5, -1], [0, 1]]), noise_variance=2).counts.tolist() == [[1, 0], [-1, 5]]
    with pytest.warns(VeilfitWarning, match="stated noise"):
        read(totals([[500, -1], [0, 1]]), noise_variance=2)


def test_rows_can_be_taken_by_whole_groups_only():
    known = read(totals([[3, 0], [1, 1]]))
    part = known[np.array([4, 1, 3])]
    assert (part.groups.tolist(), part.counts.tolist()) == ([0, 0, 0], [[0, 3]])
    with pytest.raises(InputError, match='cuts group "7"'):
        known[np.array([0, 1, 2])]
