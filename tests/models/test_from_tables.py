"""Overlapping tables. The labels follow a known model, so predictions are judged against its probabilities."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import veilfit
from veilfit import InputError, VeilfitWarning

EDGES, BANDS = [0, 30, 40, 50, 65, 200], ["<30", "30-39", "40-49", "50-64", "65+"]
KEYS = (["age", "sex"], ["region", "sex"], ["age", "region"])


def population(n_rows, base=-0.5):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.uniform(18, 85, n_rows).round(1),
            "sex": rng.choice(["F", "M"], n_rows),
            "region": rng.choice(["East", "North", "South", "West"], n_rows),
        }
    )
    crossed = (rows["region"] == "North") == (rows["sex"] == "F")
    chances = expit(base + (rows["age"] - 50) / 15 + 1.5 * (crossed - 0.5)).to_numpy()
    return rows, chances, np.where(rng.random(n_rows) < chances, "ill", "well")


def publish(rows, labels, keys=KEYS):
    banded = rows.assign(age=pd.cut(rows["age"], EDGES, right=False, labels=BANDS).astype(str))
    return [
        pd.crosstab([banded[k] for k in key], labels).rename_axis(columns=None).reset_index() for key in keys
    ]


ROWS, CHANCES, LABELS = population(4000)
TABLES = publish(ROWS, LABELS)


def ill(tables, rows=ROWS, **options):
    return veilfit.train(rows, counts=tables, seed=0, **options).predict_proba(rows)[:, 0]


@pytest.fixture(scope="module")
def clean():
    return ill(TABLES)


def test_the_model_finds_a_slope_within_bands_and_an_interaction(clean):
    assert np.abs(clean - CHANCES).mean() < 0.025


def test_the_command_line_saves_that_model_and_reports_its_check(cli, clean):
    ROWS.to_csv("rows.csv", index=False)
    for index, table in enumerate(TABLES):
        table.to_csv(f"{index}.csv", index=False, sep=";")
    flags = [word for index in range(3) for word in ("--counts", f"{index}.csv")]
    assert "held-out cells" in cli("train", "rows.csv", *flags, "--seed", 0, "-o", "m").output
    model = veilfit.load("m")
    np.testing.assert_allclose(model.predict_proba(ROWS)[:, 0], clean, atol=1e-9)
    strangers = pd.DataFrame({"age": [None, 300], "sex": ["F", None], "region": ["Mars", "East"]})
    np.testing.assert_allclose(model.predict_proba(strangers).sum(axis=1), 1)


def counts_of_ill(table):
    """Return the counts that the learner is given."""
    stopped = mock.patch("veilfit.models.training.fit_tables", side_effect=InterruptedError)
    with stopped as fit, pytest.raises(InterruptedError):
        ill([table])
    (marginal,) = fit.call_args.args[1].marginals
    np.testing.assert_array_equal(marginal.low, marginal.high)
    return marginal.low[:, 0].round(6).tolist()


def long_form(table):
    return table.melt(list(table.columns[:-2]), var_name="outcome", value_name="n")


def with_margins(table):
    first, second = table.columns[:2]
    margin = table.groupby(first, as_index=False)[["ill", "well"]].sum().assign(**{second: "Total"})
    return pd.concat([margin[table.columns], table]).assign(Total=lambda t: t["ill"] + t["well"])


def respelt(table):
    words = {
        "<30": "Under 30 years",
        "30-39": "30 to 39",
        "40-49": "[40, 50)",
        "50-64": "50–64",
        "65+": "65 and over",
    }
    return table.replace(words | {"East": " EAST"}).rename(columns=str.upper).iloc[::-1, ::-1]


@pytest.mark.parametrize(
    "change",
    [
        long_form,
        with_margins,
        lambda table: table.set_index(list(table.columns[:2])).assign(Notes="revised"),
        lambda table: table.assign(ill=table["ill"].astype(object).mask(table.index % 2 == 0, "*")),
        lambda table: table.assign(ill=table["ill"].mask(table.index % 3 == 0)),
    ],
    ids=["long", "margins", "index", "suppressed", "blank"],
)
def test_forms_that_say_the_same_give_the_same_counts(change):
    """With all the rows at hand, one class's count gives the other's."""
    assert sorted(counts_of_ill(change(TABLES[2]))) == sorted(TABLES[2]["ill"])


def test_spelling_and_order_do_not_matter(clean):
    np.testing.assert_allclose(ill([respelt(table) for table in TABLES[::-1]]), clean, atol=0.02)


def test_a_rare_value_finds_its_cell_but_is_not_stored(clean, tmp_path):
    rows = ROWS.assign(region=ROWS["region"].mask(ROWS.index == 0, "Atlantis"))
    model = veilfit.train(rows, counts=publish(rows, LABELS), seed=0)
    assert "leaves out 1 value" in " ".join(model.notes)
    model.save(tmp_path / "model")
    model = veilfit.load(tmp_path / "model")
    assert model.schema["region"].categories == ("East", "North", "South", "West")
    assert np.abs(model.predict_proba(ROWS)[:, 0] - clean).mean() < 0.01


def test_out_of(clean):
    tables = [t.assign(displays=t["ill"] + t["well"]).drop(columns="well") for t in TABLES]
    model = veilfit.train(ROWS, counts=tables, out_of="displays", seed=0)
    assert model.classes.tolist() == ["ill", "other"]
    np.testing.assert_allclose(model.predict_proba(ROWS)[:, 0], clean, atol=0.01)


def test_shares(clean):
    tables = [t.set_index(list(t.columns[:2])) for t in TABLES]
    np.testing.assert_allclose(
        ill([(100 * t.div(t.sum(axis=1), axis=0)).round(1) for t in tables]), clean, atol=0.01
    )


def suppressed(table):
    small = table["ill"] < 5
    return table.assign(ill=table["ill"].astype(object).mask(small, "<5"), well=table["well"].mask(small))


def test_small_counts_of_a_rare_class_are_bounded_and_not_zero_or_left_out():
    rows, _, labels = population(3000, base=-4.5)
    tables = publish(rows, labels)
    assert (tables[2]["ill"] < 5).mean() > 0.5
    assert np.mean(ill([suppressed(tables[2])], rows)) == pytest.approx(np.mean(labels == "ill"), rel=0.15)


def noisy(tables, deviation):
    rng = np.random.default_rng(1)
    return [t.assign(**{k: t[k] + rng.normal(0, deviation, len(t)) for k in ("ill", "well")}) for t in tables]


@pytest.mark.parametrize(("share", "deviation"), [(1, 15), (0.25, 0), (0.25, 15)])
def test_noise_and_rows_that_are_a_sample(share, deviation):
    n_rows = int(share * len(ROWS))
    with warnings.catch_warnings(action="error", category=VeilfitWarning):
        model = veilfit.train(ROWS[:n_rows], counts=noisy(TABLES, deviation), noise_sd=deviation, seed=0)
    assert np.abs(model.predict_proba(ROWS)[:, 0] - CHANCES).mean() < 0.045
    assert ("sample" in model.notes[0]) == (share < 1)


def test_noisy_counts_that_were_raised_to_zero_do_not_inflate_a_rare_class():
    rows, _, labels = population(4000, base=-4.5)
    rows["ward"] = [f"w{index % 1000}" for index in range(4000)]
    wards, coarse = noisy(publish(rows, labels, [["ward"], ["age"]]), 5)
    wards[["ill", "well"]] = wards[["ill", "well"]].clip(lower=0)
    assert ill([wards, coarse], rows, noise_sd=5).mean() == pytest.approx(np.mean(labels == "ill"), rel=0.35)


def test_three_classes():
    logits = np.column_stack([(ROWS["age"] - 50) / 20, 1.5 * (ROWS["sex"] == "F"), ROWS["region"] == "East"])
    labels = np.array(list("abc"))[
        (logits + np.random.default_rng(2).gumbel(size=logits.shape)).argmax(axis=1)
    ]
    model = veilfit.train(ROWS, counts=publish(ROWS, labels), seed=0)
    assert np.abs(model.predict_proba(ROWS) - softmax(logits, axis=1)).mean() < 0.025


def test_columns_in_no_key_are_learnt_from_many_small_cells():
    rows = ROWS.assign(ward=[f"w{i % 400}" for i in range(4000)], day=[f"d{i // 10}" for i in range(4000)])
    model = veilfit.train(rows, counts=publish(rows, LABELS, [["ward"], ["day"]]), seed=0)
    assert np.corrcoef(model.predict_proba(rows)[:, 0], CHANCES)[0, 1] > 0.8
    assert '"age"' in model.notes[-1]
    assert "no better" not in model.notes[1]


def test_some_labelled_rows_teach_what_no_table_does():
    rows = ROWS.assign(outcome=np.where(ROWS.index < 400, LABELS, None))
    assert np.abs(ill([TABLES[1]], rows, label="outcome") - CHANCES).mean() < 0.05


def test_dates_and_booleans_as_keys():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(182, size=3000), "D")
    rows = pd.DataFrame({"day": days, "smokes": rng.random(3000) < 0.5})
    chances = 0.1 + 0.4 * rows["smokes"] + 0.4 * (rows["day"].dt.month == 2)
    labels = np.where(rng.random(3000) < chances, "ill", "well")
    tables = [pd.crosstab([rows["day"].dt.strftime("%Y-%m"), rows["smokes"]], labels)]
    errors = (ill(tables, rows) - chances).groupby([rows["day"].dt.month, rows["smokes"]]).mean()
    assert errors.abs().mean() < 0.04


def test_labels_of_pure_chance_are_not_called_learnt():
    with pytest.warns(VeilfitWarning, match="no better"):
        ill(publish(ROWS, np.random.default_rng(3).permutation(LABELS)))


def test_rows_in_no_cell_are_reported_with_the_likely_misspelling():
    with pytest.warns(VeilfitWarning, match=r'no cell for [\d,]+ rows.*"Nord"'):
        ill([TABLES[0], TABLES[1].replace("North", "Nord")])


def moved(table, amount):
    return table.assign(ill=table["ill"] + amount, well=table["well"] - amount)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (TABLES[1].rename(columns={"region": "regoin"}), {}, 'keyed by "regoin".*Did you mean "region"'),
        (TABLES[1].assign(ill=2 * TABLES[1]["ill"], year=2024), {}, 'classes .*"year"'),
        (TABLES[1].rename(columns={"region": "a", "sex": "b"}), {}, "not a column of the rows"),
        (moved(TABLES[1], 1), {}, "contradict.*--noise-sd"),
        (moved(TABLES[1], 40), {"noise_sd": 3}, "contradict.*more than --noise-sd explains"),
        (moved(TABLES[1], np.resize([9, -9], 8)), {}, 'contradict.* for sex "[FM]"'),
        (TABLES[1].assign(ill=-TABLES[1]["ill"]), {}, 'negative count for region "East", sex "F"'),
        (pd.concat([TABLES[1], TABLES[1][:1]]), {}, "more than one line"),
        (TABLES[2].replace("30-39", "30-45"), {}, '"30-45", "40-49" of "age" overlap'),
        (TABLES[2].replace("30-39", "Oct-14"), {}, '"Oct-14" is no value'),
        (TABLES[1].assign(sex=TABLES[1]["sex"] + "x"), {}, "No row is in any cell"),
        (TABLES[1].assign(ill="*", well="*"), {}, "no count for any cell"),
        (TABLES[1].assign(well=TABLES[1]["ill"] + TABLES[1]["well"]), {}, "--out-of"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, table, options, cause):
    table.to_csv(tmp_path / "faulty.csv", index=False)
    with pytest.raises(InputError, match=cause) as raised:
        veilfit.train(ROWS, counts=[TABLES[0], tmp_path / "faulty.csv"], **options)
    assert "faulty.csv" in str(raised.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"counts": []}, "empty list"),
        ({"counts": TABLES, "group_by": "sex"}, "one table"),
        ({"counts": TABLES, "noise_sd": -1}, "--noise-sd must"),
        ({"counts": TABLES, "out_of": "all"}, 'no column "all"'),
        ({"counts": TABLES, "classifier": "ball"}, "--classifier proportion"),
        ({"counts": [TABLES[0].assign(ill=3, well=4)]}, "as many people"),
        ({"label": "sex", "noise_sd": 1}, "go together"),
    ],
)
def test_options_that_cannot_work(options, cause):
    with pytest.raises(InputError, match=cause):
        veilfit.train(ROWS, **options)
