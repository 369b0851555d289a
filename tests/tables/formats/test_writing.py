import csv

import numpy as np
import pyarrow as pa
import pytest

from veilfit.tables.formats.decimals import PAD, decimal_words, rounded
from veilfit.tables.formats.writing import write_table

EDGES = [0, 1e-9, -1e-9, 0.1, 0.001, 0.0001, 1e-7, 1e-8, 1.00000001, 10, -100.5, 999.999999999, 0.999999999]


def scores(shape):
    rng = np.random.default_rng(0)
    numbers = rng.uniform(-1, 1, shape) * 10.0 ** rng.integers(-9, 4, shape)
    numbers.flat[: len(EDGES)] = EDGES
    return rounded(numbers)


def test_decimals_are_spelled_as_numpy_spells_them():
    numbers = scores(5000)
    assert decimal_words(numbers, ",", words := np.empty((5000, 4), np.uint32))
    expected = "".join(np.format_float_positional(number, trim="-") + "," for number in numbers)
    assert words.tobytes().replace(PAD, b"").decode() == expected


@pytest.mark.parametrize("number", [1000, -1e300, np.nan, np.inf, 1 / 3, 1e-10])
def test_a_number_that_would_change_is_declined(number):
    assert not decimal_words(np.array([0.5, number]), ",", np.empty((2, 4), np.uint32))


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        (['a,"b"\n', "=1", "是" * 9, None], ['a,"b"\n', "'=1", "是" * 9, ""]),
        ([7, -1, 0, None], ["7", "-1", "0", ""]),
    ],
)
@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_a_large_table_of_scores_reads_back_exactly(tmp_path, classes, cells, format, separator):
    numbers = scores((4000, 20))
    numbers[3000, :2] = 1234.5, 1 / 3
    table = pa.table({**{f"s{i}": column for i, column in enumerate(numbers.T)}, "label": classes * 1000})
    assert write_table(tmp_path / "t", [table, table[:3]], format) == 4003
    with (tmp_path / "t").open(encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream, delimiter=separator)
    assert header == table.column_names
    assert [row[-1] for row in rows] == cells * 1000 + cells[:3]
    assert [list(map(float, row[:-1])) for row in rows] == [*numbers.tolist(), *numbers[:3].tolist()]
