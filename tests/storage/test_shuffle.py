import tempfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.storage import shuffle


@given(
    st.integers(1, 3000), st.integers(20, 700), st.sampled_from([1000, 10**9]), st.sampled_from([0.1, 1, 3])
)
def test_the_order_is_that_of_random_keys_however_rows_are_batched_or_spilled(n_rows, step, run_bytes, guess):
    table = pa.table({"n": np.arange(n_rows), "text": np.arange(n_rows).astype(str)})
    batches = (table.slice(start, step) for start in range(0, n_rows, step))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "RUN_BYTES", run_bytes)
        rows = shuffle.ShuffledRows(batches, max(1, round(guess * n_rows)), np.random.default_rng(1))
    expected = np.argsort(np.random.default_rng(1).random(n_rows))
    for name in ("n", "text"):
        found = np.concatenate([cells.column(name).to_pylist() for cells in rows.batches()])
        np.testing.assert_array_equal(found.astype(int), expected)


def test_spilled_rows_have_no_name_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(shuffle, "RUN_BYTES", 100)
    rows = shuffle.ShuffledRows([pa.table({"n": np.arange(500)})], 500, np.random.default_rng(0))
    assert len(list(rows.batches())) > 1
    assert not list(tmp_path.iterdir())
