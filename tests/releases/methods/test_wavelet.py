import numpy as np
import pandas as pd
import pytest

import veilfit


@pytest.mark.parametrize("wavelet", ["haar", "db2", "bior1.3"])
@pytest.mark.parametrize("width", [2, 3, 5, 9])
def test_no_coefficient_is_a_single_column(width, wavelet):
    values = np.random.default_rng(width).normal(size=(300, width))
    table = pd.DataFrame(values).add_prefix("x").assign(y=values[:, 0] > 0)
    table.insert(1, "constant", 7.0)
    for level in range(1, (width - 1).bit_length() + 1):
        key = veilfit.protect(table, label="y", method="wavelet", wavelet=wavelet, level=level).key
        scores = key.transform(table.drop(columns="y")).to_numpy()
        weights = np.linalg.lstsq(values - values.mean(axis=0), scores)[0]
        assert ((np.abs(weights) > 0.05).sum(axis=0) >= 2).all()
