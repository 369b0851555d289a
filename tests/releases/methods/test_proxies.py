"""A column that gives the label away is refused under label privacy, and a strong measurement is not."""

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit.privacy.accountant import LabelAccountant
from veilfit.tables.identifiers.findings import UnsafeColumnsError

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
SCHEMA = {"columns": {"y": {"categories": ["no", "yes"]}}}
COPIES = {
    "a threshold": lambda ill, rng: rng.random(len(ill)) + ill,
    "both tails": lambda ill, rng: rng.random(len(ill)) + ill * rng.choice([-1, 1], len(ill)),
    "a gap": lambda ill, rng: np.where(ill, rng.integers(20, 80, len(ill)), np.nan),
    "codes": lambda ill, rng: np.array(list("agbhci"))[2 * rng.integers(0, 3, len(ill)) + ill],
}


def table(make, n_rows=4000, rate=0.4):
    rng = np.random.default_rng(0)
    ill = rng.random(n_rows) < rate
    return pd.DataFrame(
        {"age": rng.integers(18, 90, n_rows), "lab": make(ill, rng), "y": np.where(ill, "yes", "no")}
    )


def protect(rows, method="labels", **options):
    return veilfit.protect(rows, label="y", method=method, schema=SCHEMA, **options)


@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.parametrize("options", [{"epsilon": 2}, {"method": "groups", "epsilon": 3, "group_size": 8}])
def test_a_copy_is_refused_until_it_is_dropped_or_kept(kind, options):
    with pytest.raises(UnsafeColumnsError, match="gives the label away") as refusal:
        protect(rows := table(COPIES[kind]), **options)
    assert [(found.column, found.remedies) for found in refusal.value.findings] == [("lab", ("drop", "keep"))]
    assert "lab" in protect(rows, keep="lab", **options).table


def test_a_drug_that_only_some_of_a_few_ill_take_is_refused():
    with pytest.raises(UnsafeColumnsError):
        protect(table(lambda ill, rng: ill & (rng.random(len(ill)) < 0.8), rate=0.08), epsilon=3)


@pytest.mark.parametrize("epsilon", [1, 2, 20])
def test_a_measurement_that_is_right_nine_times_in_ten_passes(epsilon):
    assert len(protect(table(lambda ill, rng: rng.normal(2.56 * ill), rate=0.5), epsilon=epsilon).table)


def test_only_the_published_labels_decide_and_the_owner_is_told_the_truth(monkeypatch):
    copied, unrelated = table(COPIES["a threshold"]), np.random.default_rng(1).integers(0, 2, 4000)
    monkeypatch.setattr(LabelAccountant, "randomise", lambda *_: (unrelated, 0.73))
    with pytest.warns(veilfit.VeilfitWarning, match='can be read from "lab"'):
        protect(copied)
    monkeypatch.setattr(LabelAccountant, "randomise", lambda *_: ((copied.y == "yes").to_numpy(int), 0.99))
    with pytest.raises(UnsafeColumnsError):
        protect(copied.assign(y=np.array(["no", "yes"])[unrelated]))


def test_compare_recommends_no_label_privacy_beside_a_copy(quick_baselines):
    rows = table(COPIES["a gap"], 300)
    report = veilfit.compare(rows, label="y", hide="label", method="labels", seed=0).to_dict()
    assert report["recommended"] is None
    assert all('"lab" gives the label away' in method["error"] for method in report["methods"])
