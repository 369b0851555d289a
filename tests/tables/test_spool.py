"""A table that is parsed once gives what it gives when every pass reads the file."""

import numpy as np
import pandas as pd
import pytest

from veilfit import InputError
from veilfit.tables import spool
from veilfit.tables.formats.text import Lines
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file of several batches, which are joined in twos or threes and do not fit in memory."""
    monkeypatch.setattr(Lines.block, "__defaults__", (6000,))
    monkeypatch.setattr(spool, "_JOINED_BYTES", 12_000)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1000)
    rng, n = np.random.default_rng(0), 700
    columns = {
        "name": ["Secret"] * n,
        "dose": rng.normal(size=n).round(5),
        "age": rng.choice(["1", "+2", "3e1", "4.0", "nan"], n),
        "visits": [*rng.integers(0, 9, n - 2), "", " 7"],
        "ward": rng.choice(["east", "East", "west", ""], n),
        "seen": rng.choice(["31/01/2024", "01/02/2024"], n),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_later_passes_need_no_file_and_keep_no_dropped_column(path):
    expected = infer(open_source(path, drop="name"))
    table = expected.collect()
    dataset = infer(open_source(path, drop="name").spooled())
    path.unlink()
    assert dataset.schema == expected.schema
    pd.testing.assert_frame_equal(dataset.collect(), table, check_exact=True)
    file = dataset.source.runner._file
    file.seek(0)
    kept = file.read()
    assert b"west" in kept
    assert b"Secret" not in kept


def test_a_fault_is_found_on_its_line(path):
    lines = path.read_text().splitlines()
    lines[499] = "Secret,much,1,1,east,31/01/2024"
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match='line 500: column "dose"'):
        infer(open_source(path).spooled())


def test_a_pass_that_stops_early_is_not_taken_for_the_table(path):
    source = open_source(path).spooled()
    next(source.runner(lambda cells: None, source.parts))
    assert sum(source.runner(lambda cells: len(cells.lines), source.parts)) == 700
