import os
from pathlib import Path

# Test processes run side by side, and threads that spin while they wait would slow them all.
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.seeded_noise"]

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


@pytest.fixture(scope="session")
def make_people():
    """Make an invented table with every column type, whose label follows age and ward."""

    def make(n_rows=400, seed=0):
        rng = np.random.default_rng(seed)
        age = rng.integers(18, 90, n_rows)
        ward = rng.choice(["Cardiology", "Oncology", "Renal unit"], n_rows)
        risk = (age - 55) / 6 + 2 * (ward == "Oncology") + rng.normal(0, 0.7, n_rows)
        return pd.DataFrame(
            {
                "age": age,
                "weight": np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(75, 12, n_rows).round(1)),
                "ward": ward,
                "smoker": rng.random(n_rows) < 0.3,
                "admitted": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
                "outcome": np.where(risk > 0.5, "ill", "well"),
            }
        )

    return make


@pytest.fixture
def people(make_people):
    return make_people()


@pytest.fixture
def one_strength(monkeypatch):
    """Keep `compare` quick, by trying each method at its first strength alone."""
    from veilfit.releases.registry import METHODS

    for entry in METHODS.values():
        monkeypatch.setattr(entry.load(), "trials", entry.load().trials[:1])


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command line in an empty folder, and check its exit status."""
    from typer.testing import CliRunner

    from veilfit.cli.main import app

    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        result = CliRunner().invoke(app, [str(word) for word in words])
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def quick_baselines(monkeypatch):
    """Train an audit's own models without the search for a classifier, which takes most of its time."""
    from veilfit.models.choice import Request
    from veilfit.models.training import fit_model

    monkeypatch.setattr(
        "veilfit.study.bench.fit_model",
        lambda *given: fit_model(*given[:-1], Request("linear", given[-1].seed)),
    )
