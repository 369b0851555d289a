"""No cell of `anonymize` straddles a threshold that the schema declares."""

import re

import numpy as np
import pandas as pd
import pytest

import veilfit

CUTS = {"age": [15, 65], "dose": [0.3]}
SCHEMA = {"columns": {name: {"cuts": cuts} for name, cuts in CUTS.items()}}


def table(n, seed):
    rng = np.random.default_rng(seed)
    age = np.where(rng.random(n) < 0.05, np.nan, rng.integers(0, 90, n))
    return pd.DataFrame(
        {
            "age": age,
            "dose": rng.random(n).round(3),
            "ward": rng.choice([*"abcd"], n),
            "y": rng.integers(2, size=n),
        }
    )


def bands(cell, cuts):
    return set(np.digitize([float(end) for end in re.findall(r"\d+(?:\.\d+)?", str(cell))], cuts).tolist())


@pytest.mark.parametrize("seed", range(3))
def test_each_range_lies_between_two_cuts_and_takes_only_such_new_rows(seed):
    release = veilfit.protect(table(1500, seed), label="y", method="anonymize", k=25, schema=SCHEMA)
    new = table(500, seed + 9).dropna()
    mapped = release.key.transform(new)
    for name, cuts in CUTS.items():
        assert all(len(bands(cell, cuts)) <= 1 for cell in release.table[name].unique())
        for value, cell in zip(new[name], mapped[name], strict=True):
            assert bands(cell, cuts) <= {int(np.digitize(value, cuts))}


def test_a_cut_that_k_does_not_allow_is_refused():
    with pytest.raises(veilfit.InputError, match='cuts of column "age"'):
        veilfit.protect(
            table(200, 0), label="y", method="anonymize", schema={"columns": {"age": {"cuts": [2]}}}
        )
