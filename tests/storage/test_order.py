"""A seeded release's order follows from the released rows, so replaying the seed tells nothing more."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilfit
from veilfit.storage import shuffle
from veilfit.storage.order import CanonicalRows

ROWS = st.tuples(st.sampled_from(["a", "", None]), st.sampled_from([0.5, 0.5 + 1e-12, -1.0, None]))
TYPES = pa.schema([("text", pa.string()), ("number", pa.float64())])


def ordered(rows, step, computed):
    table = pa.table(list(zip(*rows, strict=True)), schema=TYPES)
    batches = [table.slice(start, step) for start in range(0, len(rows), step)]
    part = CanonicalRows(batches, len(rows), np.random.default_rng(0), computed=computed)
    found = pa.concat_tables(pa.table(dict(cells.columns)) for cells in part.batches())
    return [tuple(row.values()) for row in found.to_pylist()], part.fingerprint


@given(st.lists(ROWS, min_size=1, max_size=60), st.randoms(), st.integers(1, 60), st.booleans())
def test_any_order_and_batching_of_the_same_rows_give_the_same_order(rows, random, step, computed):
    expected = ordered(rows, len(rows), computed)
    assert Counter(expected[0]) == Counter(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "RUN_BYTES", 300)
        assert ordered(random.sample(rows, len(rows)), step, computed) == expected


@pytest.mark.parametrize(
    "options",
    [{"method": "anonymize"}, {"method": "groups", "group_by": "ward"}, {"method": "wavelet"}],
    ids=str,
)
def test_a_seeded_release_is_the_same_for_any_order_of_the_table(people, options):
    first, second = (
        veilfit.protect(table, label="outcome", seed=42, **options).table
        for table in (people, people.sort_values(["outcome", "age"]))
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-9)


def test_knowing_the_first_rows_and_the_seed_does_not_give_the_groups(make_people):
    table = make_people(600).assign(place=np.arange(600))
    guess = pd.concat([table[:-2], table[:-3:-1]])
    true, replayed = (
        veilfit.protect(rows, label="outcome", method="groups", keep="place", seed=42).table.sort_values(
            "place"
        )["group"]
        for rows in (table, guess)
    )
    assert (true.to_numpy() == replayed.to_numpy()).mean() < 0.2
