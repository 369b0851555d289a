"""However a table is laid out, the learner gets the same counts, or the user a message that names the cause."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import veilfit
from veilfit import InputError

WARDS = pd.DataFrame({"ward": np.repeat(["007", "b", "12"], [10, 20, 8]), "age": np.arange(38) % 7})
COUNTS = {"007": {"ill": 3, "well": 7}, "b": {"ill": 20, "well": 0}, "12": {"ill": 2, "well": 6}}


def given_to_the_learner(rows, counts, **options):
    """Return the classes, and what is known of them."""
    stopped = mock.patch("veilfit.models.from_counts.fit_model", side_effect=InterruptedError)
    with stopped as fit, pytest.raises(InterruptedError):
        veilfit.train(rows, counts=counts, **options)
    return fit.call_args.args[2].categories, fit.call_args.args[3]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "counts.csv").write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return given_to_the_learner(WARDS, tmp_path / "counts.csv", group_by="ward")[1]

    return read


def by_ward(known):
    """Take the ids as the rows spell them."""
    return known.table.rename(dict(zip(known.groups, WARDS["ward"], strict=True)))


@pytest.mark.parametrize(
    "text",
    [
        "ward,ill,well / 007,3,7 / b,20,0 / 12,2,6",
        "well,WARD,ill / 6,12,2 / 0,B,20 / 7,7,3",
        "id;ill;well / 007;3;7 / b;20; / 12;2;6",
        "ward,ill,well,Total / 007,3,7,10 / b,20,0,20 / 12,2,6,8 / Total,25,13,38",
        "ward,seen,ill,well / 007,10,3,7 / b,20,20,0 / 12,8,2,6",
        "ward,year,ill,well,% ill / 007,2021,3,7,30 / b,2021,20,0,100 / 12,2021,2,6,25",
        "ward,name,ill,well / 007,North,3,7 / b,South,20,0 / 12,East,2,6",
        "ward,ward code,ill,well / 007,0101,3,7 / b,0102,20,0 / 12,0103,2,6",
        "ward,ill,well / 007,<5,7 / b,20,* / 12,1-4,6",
        "ward,ill,well / 007,<9,7 / b,20,<9 / 12,<9,6",
        "Counts by ward / ward,ill,well /  / 007,3,7 / b,20,0 / 12,2,6 /  / Source: the register",
        "ward,outcome,n / 007,ill,3 / 007,well,7 / b,ill,20 / 12,well,6 / 12,ill,2",
        "n,outcome,ward / 3,ill,007 / 7,well,007 / 20,ILL,b / 6,well,12 / 2,ill,12",
    ],
)
def test_counts_of_groups(read, text):
    known = read(text)
    assert not known.are_shares
    assert by_ward(known).to_dict("index") == COUNTS


@pytest.mark.parametrize(
    "text",
    [
        "ward,ill,well / 007,0.3,0.7 / b,1,0 / 12,0.25,0.75",
        "ward,ill,well / 007,30,70 / b,100,0 / 12,25,75",
        "ward;ill;well / 007;30,0 %;70,0 % / b;100 %;0 % / 12;25 %;75 %",
        "ward,ill,well,size / 007,0.3,0.7,10 / b,1,0,20 / 12,0.25,0.75,8",
        "ward,ill,well,base / 007,30,70,10 / b,100,0,20 / 12,25,75,8",
        "ward,ill,well,Total / 007,30,70,100 / b,100,0,100 / 12,25,75,100",
        "ward,outcome,share / 007,ill,30% / 007,well,70% / b,ill,100% / 12,well,75% / 12,ill,25%",
    ],
)
def test_shares_and_percentages(read, text):
    table = by_ward(known := read(text))
    assert known.are_shares
    counts = table.div(table.sum(axis=1), axis=0).mul(WARDS["ward"].value_counts(), axis=0)
    assert counts.round(9).to_dict("index") == COUNTS


@pytest.mark.parametrize("header", ["ward,class,n", "ward,died,patients"])
def test_long_form_with_numbered_classes(read, header):
    known = read(header + " / 007,0,7 / 007,1,3 / b,0,0 / b,1,20 / 12,0,6 / 12,1,2")
    assert by_ward(known)["1"].to_dict() == {"007": 3, "b": 20, "12": 2}


@pytest.mark.parametrize(
    "text",
    [
        "ward,Y,N / 007,5,5 / b,10,10 / 12,4,4",
        "ward,a,b,c / 007,5,2,3 / b,10,1,9 / 12,4,2,2",
        "ward,tested,high rate,year / 007,6,3,1 / b,15,4,1 / 12,5,2,1",
    ],
)
def test_columns_that_add_up_to_the_rows_are_all_classes(read, text):
    assert list(read(text).table) == sorted(text.split(" / ")[0].split(",")[1:])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ward,ill,well / 007,3,7 / ,20,0", "no group id"),
        (
            "ward,ill,well / 007,3,7 / b,20,0 / 12,2 or so,6",
            r'line 4: column "ill" holds text.*plain number[^-]*$',
        ),
        ("ward,ill,well,dead / 007,3,6,1 (10%) / b,20,0,0 (0%) / 12,2,5,1 (13%)", 'column "dead"'),
        ("ward,outcome,n / 007,ill,3 / 007,ill,7 / b,well,2", 'more than once for ward "007"'),
        ("ward,outcome,n / 007,ill,3 / 007,,7 / b,well,2", "no class"),
        ("ward,ill,well / 007,3,7 / b,20,0 / 13,2,6", 'ward "13", which no row has.*"12"'),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


RNG = np.random.default_rng(0)
EVERYONE = pd.DataFrame({"age": RNG.integers(18, 90, 20_000), "sex": RNG.choice(["F", "M"], 20_000)})
AGES = pd.cut(EVERYONE["age"], [0, 29, 49, 64, 120], labels=["Y_LT30", "Y30-49", "Y50-64", "Y_GE65"])
STATUS = np.array(["idle", "retired", "working"])[np.digitize(RNG.normal(EVERYONE["age"], 20), [30, 60])]
WIDE = pd.crosstab([AGES.astype(str), EVERYONE["sex"]], STATUS).rename_axis(columns=None).reset_index()
CLASSES = ["idle", "retired", "working"]
TOTAL = WIDE[CLASSES].sum(axis=1)
SAMPLE = EVERYONE[:1000]


def cells_of_rows(table, **options):
    classes, known = given_to_the_learner(SAMPLE, table, **options)
    return list(classes), known.marginals[0].low[known.marginals[0].of_row]


def long_form(table, name="status"):
    return table.melt(["age", "sex"], var_name=name, value_name="count")


def eurostat():
    """SDMX-CSV with labels: each code is followed by its name, and every dimension has a total."""
    sexes = WIDE.groupby("age", as_index=False)[CLASSES].sum().assign(sex="T")
    table = pd.concat([WIDE, sexes], ignore_index=True)
    middle = table[table["age"].isin(["Y30-49", "Y50-64"])].groupby("sex", as_index=False)[CLASSES].sum()
    ages = table.groupby("sex", as_index=False)[CLASSES].sum().assign(age="TOTAL")
    table = pd.concat([table, middle.assign(age="Y30-64"), ages], ignore_index=True)
    long = long_form(table.assign(Population=table[CLASSES].sum(axis=1)))
    columns = {
        "STRUCTURE": "dataflow",
        "freq": "A",
        "Time frequency": "Annual",
        "sex": long["sex"],
        "Sex": long["sex"].map({"F": "Females", "M": "Males", "T": "Total"}),
        "age": long["age"],
        "Age class": "Aged " + long["age"].str[1:],
        "wstatus": long["status"].str[:3].str.upper(),
        "Activity status": long["status"],
        "TIME_PERIOD": 2021,
        "Time": None,
        "OBS_VALUE": long["count"],
        "Observation value": None,
        "OBS_FLAG": np.where(long.index % 5, None, "e"),
    }
    return pd.DataFrame(columns)


def census():
    """The ONS in 2021: numeric codes before the labels."""
    long, columns = long_form(WIDE), {}
    for name, title in (
        ("age", "Age (4 categories)"),
        ("sex", "Sex (2 categories)"),
        ("status", "Work (3 categories)"),
    ):
        columns |= {f"{title} Code": pd.factorize(long[name])[0] + 1, title: long[name]}
    return pd.DataFrame(columns).assign(Observation=long["count"])


def wonder():
    long = long_form(WIDE.assign(Notes=None)[WIDE.columns]).rename(columns={"count": "Deaths"})
    long = long.assign(Population=np.tile(TOTAL * 9, 3), Notes=None)
    long["Crude Rate"] = (
        (1e5 * long["Deaths"] / long["Population"]).round(1).astype(object).mask(long.index < 3, "Unreliable")
    )
    return pd.concat([long, long.groupby("age", as_index=False)[["Deaths"]].sum().assign(Notes="Total")])


PUBLISHED = {
    "a total under any name": WIDE.assign(Einwohner=TOTAL),
    "a subtotal": WIDE.assign(**{"not working": WIDE["idle"] + WIDE["retired"]}),
    "a subtotal and a total": WIDE.assign(inactive=WIDE["idle"] + WIDE["retired"], everyone=TOTAL),
    "what a total rules out": WIDE.assign(date=2011, x=(100 * WIDE["idle"] / TOTAL).round(), Total=TOTAL),
    "a total that was perturbed": WIDE.assign(**{"All persons": TOTAL + np.resize([3, -2], 8)}),
    "a constant in words": WIDE.assign(unit="Persons"),
    "percentages in long form": long_form(WIDE).assign(
        Percent=lambda t: 100 * t["count"] / np.tile(TOTAL, 3)
    ),
    "eurostat": eurostat(),
    "census": census(),
    "wonder": wonder(),
}


@pytest.mark.parametrize("table", PUBLISHED.values(), ids=PUBLISHED)
def test_tables_as_offices_publish_them(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    classes, counts = cells_of_rows(tmp_path / "t.csv")
    assert classes == CLASSES
    rates = pd.get_dummies(STATUS).groupby([AGES, EVERYONE["sex"]], observed=True).transform("mean")
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), rates[: len(SAMPLE)])


def test_a_total_of_rounded_counts():
    assert (
        cells_of_rows(
            WIDE.assign(**{k: 5 * (v / 5).round() for k, v in WIDE[CLASSES].assign(x=TOTAL).items()})
        )[0]
        == CLASSES
    )


DOUBTFUL = {
    "year": 2021,
    "wave": 3,
    "pct_idle": np.arange(8),
    "prevalence": (100 * WIDE["idle"] / TOTAL).round(),
    "density": np.arange(8) + 0.5,
    "respondents": TOTAL + np.arange(8) * 7,
    "Total": 2 * TOTAL,
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_column_is_refused_by_name(name):
    with pytest.raises(InputError, match=f'"{name}"'):
        cells_of_rows(WIDE.assign(**{name: DOUBTFUL[name]}))


def test_the_remedy_for_a_class_that_looks_doubtful_works():
    table = WIDE.assign(year=40, people=TOTAL + 40)
    assert cells_of_rows(table)[0] == [*CLASSES, "year"]


def test_a_key_that_the_rows_lack_is_not_passed_over():
    years = pd.concat([long_form(WIDE, "outcome").assign(place=name) for name in ("North", "South")])
    with pytest.raises(InputError, match='keyed by "place"'):
        cells_of_rows(years)


@given(st.integers(0, 2**32), st.integers(2, 7), st.booleans())
@settings(max_examples=12)
def test_random_classes_all_stay_and_their_total_goes(seed, n_classes, has_total):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(TOTAL, rng.dirichlet(np.full(n_classes, 0.5), len(TOTAL)))
    columns = {f"c{k}": values for k, values in enumerate(counts.T)} | ({"x": TOTAL} if has_total else {})
    table = WIDE[["age", "sex"]].assign(**{name: columns[name] for name in rng.permutation(list(columns))})
    assert cells_of_rows(table)[0] == [f"c{k}" for k in range(n_classes)]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_long_table_of_plain_shares_is_read_beside_a_column_of_words(as_file, tmp_path):
    ill = np.random.default_rng(0).integers(1, 997, 400)
    rows = pd.DataFrame({"ward": np.repeat(np.arange(400), 3), "age": np.arange(1200) % 7})
    table = pd.DataFrame({"ward": np.arange(400), "ill": ill / 997, "well": 1 - ill / 997, "note": "checked"})
    table.to_csv(path := tmp_path / "shares.csv", index=False)
    classes, known = given_to_the_learner(rows, path if as_file else table, group_by="ward")
    assert classes == ("ill", "well")
    found = known.table.loc[np.asarray(known.groups)[::3]].to_numpy()
    np.testing.assert_allclose(found[:, 0] / found.sum(axis=1), ill / 997)
