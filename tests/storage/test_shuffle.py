import tempfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.storage import shuffle


@given(
    st.integers(1, 3000),
    st.integers(20, 700),
    st.sampled_from([1000, 10**9]),
    st.sampled_from([0.1, 1, 3]),
    st.sampled_from([4, 128]),
)
def test_the_order_is_that_of_random_keys_however_rows_are_batched_or_spilled(
    n_rows, step, run_bytes, guess, most_ranges
):
    table = pa.table({"n": np.arange(n_rows), "text": np.arange(n_rows).astype(str)})
    batches = (table.slice(start, step) for start in range(0, n_rows, step))
    expected = np.argsort(np.random.default_rng(1).random(n_rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "RUN_BYTES", run_bytes)
        patch.setattr(shuffle, "MOST_RANGES", most_ranges)
        rows = shuffle.ShuffledRows(batches, max(1, round(guess * n_rows)), np.random.default_rng(1))
        for name in ("n", "text"):
            found = np.concatenate([cells.column(name).to_pylist() for cells in rows.batches()])
            np.testing.assert_array_equal(found.astype(int), expected)


def test_many_runs_need_neither_large_ranges_nor_their_square_in_pieces(monkeypatch):
    n_runs, run_rows, pieces, read = 150, 1000, [], pa.ipc.open_stream
    monkeypatch.setattr(shuffle, "RUN_BYTES", 16 * run_rows - 1)
    monkeypatch.setattr(shuffle, "MOST_RANGES", 8)
    monkeypatch.setattr(pa.ipc, "open_stream", lambda *given: pieces.append(1) or read(*given))
    batches = [pa.table({"n": np.arange(run_rows)})] * n_runs
    rows = shuffle.ShuffledRows(batches, n_runs * run_rows, np.random.default_rng(0))
    sizes = [len(cells.column("n")) for cells in rows.batches()]
    assert sum(sizes) == n_runs * run_rows
    assert max(sizes) < 1.5 * run_rows
    assert n_runs < len(pieces) < 3 * 8 * n_runs


def test_spilled_rows_have_no_name_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(shuffle, "RUN_BYTES", 100)
    rows = shuffle.ShuffledRows([pa.table({"n": np.arange(500)})], 500, np.random.default_rng(0))
    assert len(list(rows.batches())) > 1
    assert not list(tmp_path.iterdir())
