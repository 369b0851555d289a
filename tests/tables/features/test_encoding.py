"""The sparse way to a table's scores gives what the dense one does."""

import numpy as np
import pandas as pd

import veilfit
from veilfit.tables.reading import conform
from veilfit.tables.source import open_source


def test_scores_of_mostly_indicators_are_those_of_the_encoded_matrix():
    rng, n = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {
            "seen": np.where(rng.random(n) < 0.1, np.nan, 1e9 + rng.normal(size=n)),
            "ward": rng.choice([*"abcdefghij", ""], n),
            "job": rng.choice([*"klmnopqrstuv"], n),
            "flag": rng.random(n) < 0.5,
            "y": rng.choice(["no", "yes"], n),
        }
    )
    key = veilfit.protect(table, label="y", method="pca", keep="seen").key
    assert key.mapping.encoding.is_mostly_indicators()
    frame = conform(open_source(table.assign(job=["new", *table.job[1:]])), key.schema).collect()
    projection = key.mapping.projection
    expected = (
        (key.mapping.encoding.encode(frame) - projection.mean) / projection.scale @ projection.components.T
    )
    np.testing.assert_allclose(key.mapping.apply(frame), expected, atol=1e-9)
