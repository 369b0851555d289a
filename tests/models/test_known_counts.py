import numpy as np
import pandas as pd
import pytest

from veilfit import InputError, VeilfitWarning
from veilfit.models.known_counts import KnownCounts
from veilfit.tables.schema import class_column
from veilfit.tables.source import open_source

ROWS = pd.DataFrame({"ward": ["007", "b", "007", "b", "007", "007"], "age": range(6)})


def chances_of_ill(counts, rows=ROWS):
    known = KnownCounts(open_source(rows), class_column("outcome", ["ill", "well"]), "ward", counts)
    return known.adjust(np.full((len(rows), 2), 0.5))[:, 0]


@pytest.mark.parametrize(
    "counts",
    [
        {"Ward": ["B", "7", "empty"], "WELL": [0, 3, 0], "ill": [2, 1, 0]},
        {"ward": ["b", "007"], "ill": [1, 0.25], "well": [0, 0.75]},
        {"ward": ["b", "007"], "ill": [20, 10], "well": [0, 30]},
        {"ward": ["b", "007", "007"], "outcome": ["ill", "ill", "well"], "n": [2, 1, 3]},
    ],
    ids=["respelled", "shares", "a sample", "long"],
)
def test_like_rows_get_their_groups_share(counts):
    np.testing.assert_allclose(chances_of_ill(pd.DataFrame(counts)), [0.25, 1, 0.25, 1, 0.25, 0.25])


def test_a_total_stands_for_the_other_class():
    counts = {"ward": ["b", "007"], "clicks": [2, 1], "displays": [2, 4]}
    known = KnownCounts(open_source(ROWS), class_column("", ["clicks", "other"]), "ward", counts)
    np.testing.assert_allclose(known.adjust(np.full((6, 2), 0.5))[:, 0], [0.25, 1, 0.25, 1, 0.25, 0.25])


def test_a_suppressed_count_is_what_the_rows_leave():
    counts = {"ward": ["b", "007"], "ill": ["2", "<3"], "well": ["<3", "3"], "All persons": [2, 4]}
    np.testing.assert_allclose(chances_of_ill(counts), [0.25, 1, 0.25, 1, 0.25, 0.25])


def test_rows_with_no_counts_keep_their_predictions():
    with pytest.warns(VeilfitWarning, match="4 rows"):
        chances = chances_of_ill({"ward": ["b"], "ill": [2], "well": [0]})
    np.testing.assert_allclose(chances, [0.5, 1, 0.5, 1, 0.5, 0.5])


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"ward": ["b"], "ill": [3], "well": [-1]}, 'negative count for ward "b"'),
        ({"ward": ["007"], "ill": [1], "well": [1]}, 'fewer than the number of rows for ward "007"'),
        ({"ward": ["b"], "ill": [0.2], "well": [0.3]}, "do not add up to 1"),
        ({"ward": ["b"], "yes": [1], "no": [1]}, "the model's classes are"),
        ({"ward": ["c"], "ill": [1], "well": [1]}, "No row is in any cell"),
        ({"ward": ["b", "b", "007", "c", "d"], "ill": [1] * 5, "well": [3] * 5}, "more than one line"),
    ],
)
def test_faults_are_named(counts, cause):
    with pytest.raises(InputError, match=cause):
        chances_of_ill(counts)
