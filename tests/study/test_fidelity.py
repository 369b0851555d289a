from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from veilfit.study.fidelity import distances


def _table(seed, n, shift=0.0):
    rng = np.random.default_rng(seed)
    weight = rng.normal(70 + shift, 10, n)
    return pd.DataFrame(
        {
            "weight": np.where(rng.random(n) < 0.1, np.nan, weight),
            "gain": np.where(rng.random(n) < 0.85, 0, rng.exponential(50, n)),
            "children": rng.integers(0, 4 + (shift > 0), n),
            "heavy": np.where(weight > 75, "yes", rng.choice(["no", None], n)),
            "code": rng.integers(0, 3_000, n).astype(str),
            "street": rng.integers(0, 3_000, n).astype(str),
        }
    )


def test_distances_agree_with_pandas_crosstabs():
    real, released = _table(0, 1_500), _table(1, 900, shift=4)

    def shares(table, names):
        cut = table.copy()
        for name in ("weight", "gain"):
            edges = real[name].quantile(np.arange(1, 10) / 10).unique()
            cut[name] = pd.cut(table[name], [-np.inf, *edges, np.inf], labels=False)
        return cut.astype(object).fillna("none").astype(str).value_counts(list(names), normalize=True)

    def expected(*names):
        return shares(real, names).sub(shares(released, names), fill_value=0).abs().sum() / 2

    found = distances(real, released)
    assert found.columns == pytest.approx({name: expected(name) for name in real})
    assert found.pair == pytest.approx(np.mean([expected(*pair) for pair in combinations(real, 2)]))
