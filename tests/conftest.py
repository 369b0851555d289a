import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets."""
    folder = os.environ.get("VEILFIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set VEILFIT_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def adult_columns():
    return [
        *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
        *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
        *("native-country", "income"),
    ]


@pytest.fixture(scope="session")
def adult(data_dir, adult_columns):
    """Adult's training and test tables, read by pandas. Tests must not modify them."""
    options = {"names": adult_columns, "skipinitialspace": True, "na_values": "?"}
    train = pd.read_csv(data_dir / "adult/adult.data.gz", **options)
    test = pd.read_csv(data_dir / "adult/adult.test.gz", skiprows=1, **options)
    return train, test.assign(income=test["income"].str.rstrip("."))
