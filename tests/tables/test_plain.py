"""The short way through long columns of numbers gives what the general rules give."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from veilfit import InputError, read_table
from veilfit.tables import spool
from veilfit.tables.formats.text import Lines
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source
from veilfit.tables.types import plain

FORMATS = ["{:.0f}", "{:.2f}", "{:.3f}", "{!r}", "{:.4e}"]
ODD = [
    "",
    "NA",
    "nan",
    "?",
    "007",
    "01.5",
    "1,5",
    "1.250",
    "+4",
    ".5",
    "5.",
    "inf",
    "1e999",
    "x1",
    "12%",
    "1" * 17,
]


def outcome(read):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return read(), sorted({str(warning.message) for warning in caught})
        except InputError as error:
            return None, str(error)


@pytest.mark.parametrize("seed", range(2 * len(ODD)))
def test_any_column_reads_as_it_would_by_its_distinct_texts(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    cells = [*map(FORMATS[seed % len(FORMATS)].format, rng.normal(300, 300, 1000).tolist())]
    cells[rng.integers(1000)] = ODD[seed % len(ODD)]
    table = pd.DataFrame({"v": cells, "w": rng.choice(["NA", "1,5" if seed % 3 else "1.5"], 1000), "c": "NA"})
    table.to_csv(path := tmp_path / "t.csv", sep=";", index=False)
    monkeypatch.setattr(Lines.block, "__defaults__", (path.stat().st_size // 3,))
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", seed % 2 * 10**6)
    ways = [lambda: read_table(path), lambda: infer(open_source(path)).collect()]
    found = [*map(outcome, ways)]
    monkeypatch.setattr(plain, "FEWEST_CELLS", 10**9)
    expected, said = outcome(ways[1])
    for frame, messages in found:
        assert messages == said
        if expected is not None:
            pd.testing.assert_frame_equal(frame, expected, check_exact=True)


def test_plain_numbers_are_the_nearest_floats_and_can_be_changed(tmp_path):
    numbers = np.random.default_rng(0).normal(size=600)
    cells = ["NA", *map(repr, numbers.tolist()), None]
    np.testing.assert_array_equal(plain.plain_numbers(pa.array(cells)[1:]).numbers, [*numbers, np.nan])
    pd.DataFrame({"v": numbers}).to_csv(tmp_path / "t.csv", index=False)
    for given in (tmp_path / "t.csv", pd.DataFrame({"v": numbers}, copy=False)):
        table = read_table(given)
        table.loc[0, "v"] = 99.0
        assert table.v.tolist() == [99, *numbers[1:]]
        assert numbers[0] != 99
