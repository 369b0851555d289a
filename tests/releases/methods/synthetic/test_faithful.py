"""Rare classes, faithful columns and links, and rules, on invented tables.

Each test has a generous budget or a wide margin, so that it passes with other seeds of the noise too.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

import veilfit
from veilfit import InputError, VeilfitWarning

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")


def patients(n):
    rng = np.random.default_rng(0)
    score = rng.normal(size=n)
    return rng, pd.DataFrame(
        {"score": score.round(2), "y": np.where(score + rng.normal(size=n) > 0, "ill", "well")}
    )


def released(table, columns=None, **options):
    return veilfit.protect(
        table, label="y", method="synthetic", schema={"columns": columns or {}}, **options
    ).table


def days(rng, n):
    return pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 730, n), "D")


def test_a_rare_class_keeps_its_size_and_its_causes():
    rng, rare = np.random.default_rng(0), np.arange(8_000) < 200
    table = pd.DataFrame({f"v{i}": rng.normal(1.5 * rare * (i < 2)).round(2) for i in range(6)})
    rows = released(
        table.assign(y=np.where(rare, "fraud", "fine")), {"y": {"categories": ["fine", "fraud"]}}, epsilon=2
    )
    fraud = rows[rows["y"] == "fraud"]
    assert len(fraud) == pytest.approx(200, abs=100)
    assert fraud[["v0", "v1"]].mean().min() > 0.5


def test_rare_categories_become_other_and_declared_ones_stay():
    rng, table = patients(6_000)
    towns = [f"town {i}" for i in range(300)]
    table["town"] = np.where(rng.random(6_000) < 0.6, "capital", rng.choice(towns, 6_000))
    with pytest.warns(VeilfitWarning, match='In "town", many rows.*declare the categories'):
        shares = released(table)["town"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({"capital": 0.6, "other": 0.4}, abs=0.05)
    declared = released(table, {"town": {"categories": ["capital", *towns]}})["town"].value_counts(
        normalize=True
    )
    assert (declared > 0).sum() > 200
    assert declared.iloc[1] < 0.03


def test_a_column_that_is_lost_is_named():
    _, table = patients(2_000)
    table["dose"] = np.where(np.arange(2_000) < 3, 5000.0, np.nan)
    with pytest.warns(VeilfitWarning, match='constant or empty: "dose".*bounds'):
        release = veilfit.protect(table, label="y", method="synthetic")
    # Its type may have been misjudged too, and that must not get real rows refused.
    assert veilfit.train(release).evaluate(table.assign(dose="high"), release.key).auc > 0.7


def test_codes_decimals_and_missing_values_stay_as_they_are():
    rng, table = patients(5_000)
    table = table.assign(
        code=rng.choice([1, 2, 4, 9], 5_000),
        large_code=rng.choice([110, 250, 999], 5_000),
        price=rng.gamma(2, 3, 5_000).round(2),
        kg=np.where(rng.random(5_000) < 0.2, np.nan, rng.normal(70, 12, 5_000).round(1)),
        height=rng.normal(170, 9, 5_000),
    )
    table.loc[0, "kg"] = 70.12345
    rows = released(table, {"height": {"decimals": 1}}, epsilon=5)
    for name in ("code", "large_code"):
        assert rows[name].isin(table[name]).mean() > 0.99
    for name, places in (("price", 2), ("kg", 1), ("height", 1)):
        values = rows[name].dropna()
        assert (values == values.round(places)).all()
        assert (values != values.round(places - 1)).mean() > 0.5
    assert rows["kg"].isna().mean() == pytest.approx(0.2, abs=0.03)
    assert rows["kg"].dropna().between(15, 130).mean() > 0.99


def test_sixty_rows_of_0_and_1_get_hardly_any_other_value():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (60, 5)), columns=[*"abcd", "y"])
    runs = [released(table, {"y": {"categories": [0, 1]}}).drop(columns="y").astype(float) for _ in range(5)]
    assert np.median([(rows.isin([0, 1]) | rows.isna()).all(axis=None) for rows in runs]) == 1


def test_a_town_stays_in_its_county():
    rng, table = patients(5_000)
    town = pd.Series(rng.integers(0, 12, 5_000))
    rows = released(
        table.assign(town=town.map("t{}".format), county=(town // 3).map("c{}".format)), epsilon=3
    )
    assert (rows["town"].str[1:].astype(int) // 3 == rows["county"].str[1:].astype(int)).mean() > 0.96


def test_rules_hold_in_every_row_and_leave_the_rest_free():
    rng, table = patients(4_000)
    admitted, smoked, low = days(rng, 4_000), rng.random(4_000) < 0.4, rng.normal(80, 10, 4_000).round(1)
    table = table.assign(
        discharged=admitted + pd.to_timedelta(rng.integers(1, 15, 4_000), "D"),
        admitted=admitted,
        smokes=np.where(smoked, rng.choice(["daily", "never"], 4_000), None),
        smoked=np.where(smoked, "yes", "no"),
        low=low,
        high=np.ceil(low + rng.integers(0, 40, 4_000)),
        health=rng.choice(["Poor", "Fair", "Good"], 4_000),
    )
    rules = {
        "discharged": {"at_least": "admitted"},
        "smokes": {"only_if": {"smoked": ["yes"]}},
        "high": {"type": "integer", "at_least": "low", "bounds": [0, 95]},
        "health": {"categories": ["Poor", "Fair", "Good"], "ordered": True},
    }
    rows = released(table, rules, epsilon=4)
    stay = (rows["discharged"] - rows["admitted"]).dt.days
    assert stay.min() >= 0
    assert stay.mean() == pytest.approx(7.5, abs=1)
    assert rows["smokes"][rows["smoked"] != "yes"].isna().all()
    assert rows["smokes"][rows["smoked"] == "yes"].notna().mean() > 0.85
    assert not ((rows["low"] > rows["high"]) | (rows["high"] > 95)).any()
    assert list(rows["health"].cat.categories) == ["Poor", "Fair", "Good"]


def test_a_rule_skips_a_missing_link_and_each_column_keeps_its_gaps_and_its_grid():
    rng, table = patients(4_000)
    admitted, start = days(rng, 4_000), rng.integers(0, 60, 4_000)
    operated = admitted + pd.to_timedelta(rng.integers(0, 5, 4_000), "D")
    months = pd.date_range("2015-01-01", periods=80, freq="MS")
    table = table.assign(
        admitted=admitted,
        operated=operated.where(rng.random(4_000) < 0.4),
        left=operated + pd.to_timedelta(rng.integers(1, 15, 4_000), "D"),
        start=months[start].where(rng.random(4_000) < 0.5),
        end=months[start + rng.integers(0, 12, 4_000)].where(rng.random(4_000) < 0.8),
    )
    rules = {
        "operated": {"at_least": "admitted"},
        "left": {"at_least": "operated"},
        "end": {"at_least": "start"},
    }
    rows = released(table, rules, epsilon=5)
    assert rows.isna().mean().to_dict() == pytest.approx(table.isna().mean().to_dict(), abs=0.04)
    assert not ((rows["left"] < rows["admitted"]) | (rows["left"] < rows["operated"])).any()
    assert (rows["left"] - rows["admitted"]).dt.days.mean() == pytest.approx(9.5, abs=1)
    assert not (rows["end"] < rows["start"]).any()
    assert rows["end"].dropna().dt.is_month_start.all()


def test_declared_categories_keep_their_order_and_a_rough_mean_is_named():
    (rng, table), order = patients(3_000), ["never", "seldom", "often", "always"]
    cost = (rng.lognormal(5, 1.5, 3_000) * (rng.random(3_000) < 0.2)).round()
    with pytest.warns(VeilfitWarning, match='their mean in the release may be off.*: "cost"\\.'):
        rows = released(
            table.assign(late=rng.choice(order, 3_000), cost=cost), {"late": {"categories": order}}
        )
    assert list(rows["late"].cat.categories) == order


@pytest.mark.parametrize("against", [0.0, 0.15])
def test_an_order_of_dates_is_kept_or_named(against, recwarn):
    rng, table = patients(4_000)
    table["start"] = days(rng, 4_000)
    stay = rng.integers(1, 15, 4_000) * np.where(rng.random(4_000) < against, -1, 1)
    rows = released(table.assign(end=table["start"] + pd.to_timedelta(stay, "D")), epsilon=3)
    named = any('"end" seems to come after "start"' in str(warning.message) for warning in recwarn)
    assert named == bool(against)
    assert named or not (rows["end"] < rows["start"]).any()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"y": {"only_if": {"score": [1]}}}, "cannot have a rule"),
        ({"score": {"bounds": [5, 9]}, "top": {"bounds": [0, 4], "at_least": "score"}}, '"score" lie above'),
    ],
)
def test_rules_that_no_row_could_keep_are_refused(rules, message):
    with pytest.raises(InputError, match=message):
        released(patients(50)[1].assign(top=1.0), rules)


def test_nhanes(data_dir):
    table = pd.read_csv(data_dir / "clinical/nhanes.csv.gz").sample(frac=1, random_state=0)
    release = veilfit.protect(table[:3_941], label="stroke", method="synthetic", epsilon=2)
    assert (release.table["stroke"] == "yes").sum() == pytest.approx(
        (table["stroke"][:3_941] == "yes").sum(), rel=0.5
    )
    assert veilfit.train(release).evaluate(table[3_941:]).auc > 0.7


@pytest.mark.parametrize("declared", [True, False])
def test_a_value_that_only_a_few_cases_have_still_marks_them(declared):
    rng, ill = np.random.default_rng(0), np.arange(4_000) < 120
    table = pd.DataFrame(rng.choice(["no", "yes"], (4_000, 9)), columns=list("abcdefghi"))
    table = table.assign(test=np.where(ill, "raised", "normal"), y=np.where(ill, "ill", "well"))
    columns = {
        "y": {"categories": ["ill", "well"]},
        "test": {"categories": ["normal", "raised"]} if declared else {},
    }
    release = veilfit.protect(table, label="y", method="synthetic", schema={"columns": columns})
    assert any("weights" in charge for charge in release.manifest.details["charges"])
    marked = (release.table["test"] != "normal").groupby(release.table["y"], observed=True).mean()
    assert marked["ill"] > 0.4 > 10 * marked["well"]


def test_a_flag_that_goes_with_age_keeps_its_adjusted_odds_ratio():
    rng, n = np.random.default_rng(0), 12_000
    age = rng.integers(20, 90, n)
    flag = rng.random(n) < special.expit((age - 85) / 10)
    table = pd.DataFrame({"age": age, "flag": flag, "y": rng.random(n) < special.expit((age - 85) / 12)})
    fits = [
        LogisticRegression(solver="newton-cholesky").fit(rows[["age", "flag"]].astype(float), rows["y"])
        for rows in (table, released(table, epsilon=5))
    ]
    # Left unadjusted, the flag's log odds ratio is about 1.3.
    assert fits[1].coef_[0] == pytest.approx(fits[0].coef_[0], abs=0.2)


def test_no_child_gets_an_income():
    rng, table = patients(8_000)
    age = rng.integers(0, 80, 8_000)
    table = table.assign(age=age, income=np.where(age < 17, np.nan, rng.gamma(2, 900, 8_000).round()))
    rows = veilfit.protect(table, method="synthetic", epsilon=20).table
    assert ((rows["age"] < 17) != rows["income"].isna()).mean() < 0.007
