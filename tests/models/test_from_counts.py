"""One table of groups, as outside publishers give it."""

import warnings

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit import InputError, ProportionClassifier, VeilfitWarning

RNG = np.random.default_rng(0)
WARDS = np.arange(2400) // 60
SMOKES = RNG.random(2400) < RNG.random(40)[WARDS]
LABELS = np.where(RNG.random(2400) < np.where(SMOKES, 0.6, 0.1), "ill", "well")
ROWS = pd.DataFrame({"ward": WARDS, "smokes": SMOKES})
COUNTS = pd.crosstab(ROWS["ward"], LABELS)
CLICKS = pd.DataFrame({"clicks": COUNTS["ill"], "displays": 60})


def rates(counts, rows=ROWS, **options):
    """Return the first class's chance for those who do not smoke, and for those who do."""
    model = veilfit.train(rows, group_by="ward", counts=counts, seed=0, **options)
    return model.predict_proba({"smokes": [False, True]})[:, 0]


def noisy(counts):
    return counts + np.random.default_rng(1).normal(0, 2, counts.shape)


@pytest.mark.parametrize("n_rows", [2400, 1200], ids=["all rows", "half of them"])
@pytest.mark.parametrize(
    ("counts", "options"),
    [
        (noisy(COUNTS), {"noise_sd": 2}),
        (CLICKS, {"out_of": "displays"}),
        (noisy(CLICKS), {"out_of": "displays", "noise_sd": 2}),
    ],
    ids=["noisy", "out of", "both"],
)
def test_the_true_rates_are_found(counts, options, n_rows):
    with warnings.catch_warnings(record=True, action="always", category=VeilfitWarning) as said:
        found = rates(counts, ROWS[:: len(ROWS) // n_rows], **options)
    np.testing.assert_allclose(found, [0.1, 0.6], atol=0.06)
    assert any("group's rates" in str(each.message) for each in said) == (n_rows < len(ROWS))


def test_a_total_is_not_taken_for_a_class():
    for counts in (CLICKS, CLICKS.rename(columns={"displays": "shown"}), CLICKS * 1.5):
        with pytest.raises(InputError, match="pass --out-of"):
            rates(counts)
    with pytest.raises(InputError, match="more in its classes"):
        rates(CLICKS.assign(displays=3), out_of="displays")


def test_suppressed_counts_of_a_rare_class_are_bounded_in_groups_too():
    labels = np.where(np.random.default_rng(3).random(2400) < np.where(SMOKES, 0.08, 0.01), "ill", "well")
    counts = pd.crosstab(ROWS["ward"], labels)
    is_small = counts["ill"] < 5
    assert is_small.mean() > 0.6
    one_hidden = counts.astype(object).assign(ill=counts["ill"].astype(object).mask(is_small, "<5"))
    np.testing.assert_allclose(rates(one_hidden), rates(counts))
    both_hidden = one_hidden.assign(well=one_hidden["well"].mask(is_small))
    assert rates(both_hidden) @ [1 - SMOKES.mean(), SMOKES.mean()] == pytest.approx(
        np.mean(labels == "ill"), rel=0.2
    )


def test_groups_with_no_rows_or_no_one_counted_are_left_out():
    counts = pd.concat([COUNTS.mul(COUNTS.index != 0, axis=0), COUNTS[:1].rename(index={0: 99})])
    with (
        pytest.warns(VeilfitWarning, match='no rows.*"99"'),
        pytest.warns(VeilfitWarning, match='no one.*"0"'),
    ):
        found = rates(counts)
    np.testing.assert_allclose(found, rates(COUNTS[1:], ROWS[WARDS > 0]))


@pytest.mark.parametrize("group_by", ["ward", None])
def test_more_ids_than_a_column_may_have_categories(monkeypatch, group_by):
    monkeypatch.setattr("veilfit.tables.limits.CATEGORIES", 30)
    rows = ROWS.assign(ward="w" + ROWS["ward"].astype(str))
    model = veilfit.train(rows, group_by=group_by, counts=pd.crosstab(rows["ward"], LABELS), seed=0)
    np.testing.assert_allclose(model.predict_proba({"smokes": [False, True]})[:, 0], [0.1, 0.6], atol=0.06)


def test_a_label_that_the_counts_lack_is_named_by_its_line_alone(cli):
    ROWS.assign(outcome=np.where(ROWS.index == 7, "hepatitis", None)).to_csv("rows.csv", index=False)
    COUNTS.to_csv("counts.csv")
    for grouping in (["--group-by", "ward"], []):
        words = ["rows.csv", "--label", "outcome", *grouping, "--counts", "counts.csv", "-o", "m"]
        said = cli("train", *words, status=2).output
        assert "rows.csv line 9" in said
        assert "hepatitis" not in said


def test_negative_counts_name_the_file(tmp_path):
    COUNTS.assign(ill=-1, well=61).to_csv(tmp_path / "faulty.csv")
    with pytest.raises(InputError, match=r"faulty\.csv.*negative.*--noise-sd"):
        rates(tmp_path / "faulty.csv")


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize("spread", [0.0, 0.35])
def test_a_groups_own_rate_is_kept_as_far_as_it_is_not_luck(spread, as_text):
    rng = np.random.default_rng(2)
    chances = (0.5 + spread * rng.uniform(-1, 1, 40))[WARDS]
    labels = rng.random(2400) < chances
    X = pd.DataFrame({"ward": [f"w{ward}" for ward in WARDS] if as_text else WARDS})
    model = ProportionClassifier(max_rounds=0, random_state=0).fit(
        X, groups=WARDS, counts=pd.crosstab(WARDS, labels)
    )
    raw_error = np.abs(pd.Series(labels).groupby(WARDS).transform("mean") - chances).mean()
    assert np.abs(model.predict_proba(X)[:, 1] - chances).mean() < raw_error * (1.15 if spread else 0.6)


def test_features_that_barely_vary_within_groups_are_warned_of():
    smokers = ROWS.groupby("ward")["smokes"].transform("mean") + np.random.default_rng(0).normal(
        0, 0.01, 2400
    )
    with pytest.warns(VeilfitWarning, match="barely vary within groups"):
        ProportionClassifier(max_rounds=0, random_state=0).fit(
            smokers.to_frame(), groups=WARDS, counts=COUNTS
        )
    with warnings.catch_warnings(action="error", category=VeilfitWarning):
        ProportionClassifier(max_rounds=0, random_state=0).fit(ROWS[["smokes"]], groups=WARDS, counts=COUNTS)
