"""The reader under a guarantee: one line moves its own row and noisy counts, and nothing else."""

import enum
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import veilfit
from veilfit.errors import VeilfitWarning
from veilfit.privacy import vote
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.reading import open_private, read_privately, read_with_private_labels
from veilfit.tables.dataset import concatenate
from veilfit.tables.identifiers.shapes import read_shapes
from veilfit.tables.people import person_ids
from veilfit.tables.schema import KINDS, Column
from veilfit.tables.source import open_labelled, open_source
from veilfit.tables.types.conversion import typed
from veilfit.tables.types.looks import looks_of
from veilfit.tables.types.misfits import report_misfits

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")


class Recorder(Accountant):
    """Keeps what the first Gaussian query of each purpose was given."""

    def __init__(self, epsilon=1.0):
        super().__init__(Guarantee("differential privacy", epsilon, 1e-6))
        self.asked = {}

    def gaussian(self, purpose, exact, squared_sensitivity, rho):
        self.asked.setdefault(purpose, (exact.copy(), squared_sensitivity))
        return super().gaussian(purpose, exact, squared_sensitivity, rho)


def patients(n=2000):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "dose": [f"{dose:.3f}" for dose in rng.uniform(1, 9, n)],
            "fee": [f"{fee:.2f}" for fee in rng.uniform(1, 90, n)],
            "ward": rng.choice(["east", "west"], n),
            "seen": days.strftime("%d/%m/%Y"),
            "born": days.strftime("%Y%m%d"),
            "woke": [f"{hour}:30" for hour in rng.integers(4, 12, n)],
            "zip": rng.choice(["02134", "10001"], n),
            "smokes": rng.choice(["TRUE", "FALSE"], n),
            "ill": rng.integers(0, 2, n),
        }
    )


def read(path, table, *extra, sep=",", epsilon=10.0, **options):
    path.write_text(table.to_csv(index=False, sep=sep) + "".join(f"{line}\n" for line in extra))
    accountant = Recorder(epsilon)
    return *read_privately(open_source(path, strict=True, **options), "ill", accountant), accountant


def test_the_vote_finds_types_and_notation(tmp_path):
    table = patients()
    dataset, count, accountant = read(tmp_path / "t.csv", table)
    assert [column.kind for column in dataset.schema] == [
        *("number", "number", "number", "category", "datetime", "datetime", "time", "category", "boolean")
    ]
    assert all(column.categories is None for column in dataset.columns)
    frame = dataset.collect()
    assert (frame.seen == pd.to_datetime(table.seen, format="%d/%m/%Y")).all()
    assert (frame.born == frame.seen).all()
    assert frame.dose.tolist() == table.dose.astype(float).tolist()
    assert abs(count.values[0] - len(table)) < 6 * count.deviation
    assert accountant.left > 0.965 * accountant.rho


def test_a_column_in_doubt_follows_the_decimal_mark_of_the_others(tmp_path):
    table = patients()
    commas = table.assign(dose=table.dose.str.replace(".", ","), fee=table.fee.str.replace(".", ","))
    frame = read(tmp_path / "t.csv", commas, sep="\t")[0].collect()
    assert frame.dose.tolist() == table.dose.astype(float).tolist()


@pytest.mark.parametrize("cell", ["040", '"1,5"', "01/25/2024", "x" * 120_000], ids=len)
def test_one_line_moves_only_its_row_and_tallies_within_the_sensitivity(tmp_path, cell):
    table = patients(200)[["age", "dose", "seen", "ill"]]
    before, _, first = read(tmp_path / "a.csv", table, epsilon=300)
    after, _, second = read(tmp_path / "b.csv", table, ",".join([cell] * 3 + ["1"]), epsilon=300)
    assert before.columns == after.columns
    pd.testing.assert_frame_equal(before.collect().astype(object), after.collect()[:-1].astype(object))
    for purpose, (exact, squared) in first.asked.items():
        assert ((exact - second.asked[purpose][0]) ** 2).sum() <= squared


def test_a_person_with_thousands_of_rows_has_one_vote(tmp_path):
    table = patients(600).assign(who=np.arange(600))[["who", "age", "fee", "ill"]]
    before, _, first = read(tmp_path / "a.csv", table, person="who", epsilon=300)
    after, _, second = read(tmp_path / "b.csv", table, *['x,old,"1,5",1'] * 3000, person="who", epsilon=300)
    assert before.columns == after.columns
    for purpose, (exact, squared) in first.asked.items():
        assert 0.99 * squared < ((exact - second.asked[purpose][0]) ** 2).sum() <= squared


def test_a_person_column_with_an_empty_name_bounds_the_vote_and_the_gate(monkeypatch):
    asked, gaussian = [], Accountant.gaussian
    monkeypatch.setattr(Accountant, "gaussian", lambda *args: asked.append(args[2:4]) or gaussian(*args))
    table = pd.DataFrame({"": 7, "word": [f"AB{n:05}" for n in range(500)], "ill": "yes"})
    guarantee = Guarantee("differential privacy", 1, 1e-6, "person")
    open_private(open_source(table, person="", strict=True), "ill", guarantee, 9)
    assert asked
    assert all((exact.astype(float) ** 2).sum() <= squared for exact, squared in asked)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize(("value", "label"), [(1, "a"), (1, None), (np.inf, "a")])
def test_a_sparse_cell_that_is_stored_in_parts_is_their_sum_whatever_another_row_holds(form, value, label):
    matrix = form(sparse.csr_array(([1.0, 5.0] * 4 + [value], [0] * 9, [0, 2, 4, 6, 8, 9]), (5, 1)))
    source, name = open_labelled(matrix, [*"abab", label], strict=True)
    dataset, _ = read_privately(source, name, Recorder())
    assert dataset.schema.numbers(dataset.collect())[:4, 0].tolist() == [6] * 4
    assert matrix.nnz == 9


HEADLESS = {
    "numbers": lambda n: f"{39 + n % 40},{'Bern' if n else 'Zanzibar'},{n % 7}",
    "one number": lambda n: f"{'Bern' if n else 'Zanzibar'},{1975 + n % 30},{'abc'[n % 3]}",
    "a date": lambda n: f"{'Bern' if n else 'Zanzibar'},2024-01-{1 + n % 28:02},{'yes' if n else 'no'}",
    "words": lambda n: f"{'Bern' if n else 'Zanzibar'},{'mf'[n % 2]},{'abc'[n % 3]}",
}


@pytest.mark.parametrize(
    ("row", "method"), [*((row, "synthetic") for row in HEADLESS), ("words", "anonymize")]
)
def test_the_first_person_of_a_file_with_no_header_is_not_published_as_one(tmp_path, row, method):
    (path := tmp_path / "t.csv").write_text("\n".join(map(HEADLESS[row], range(300))), encoding="utf-8")
    with pytest.raises(veilfit.InputError, match="--columns") as refusal:
        veilfit.protect(path, method=method)
    assert "Zanzibar" not in str(refusal.value)


def test_a_label_that_is_meant_as_a_position_does_not_make_a_row_the_header(tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join(map(HEADLESS["numbers"], range(300))), encoding="utf-8")
    with pytest.raises(veilfit.InputError, match="--columns"):
        veilfit.train(path, label=0, epsilon=1)


@pytest.mark.parametrize("header", ["town,sex,group", "town,2019,2020", "town,0-4,5-9"])
def test_no_one_row_makes_a_header_look_like_data(tmp_path, header):
    rows = [header, header.replace("town", "Bern"), *map(HEADLESS["words"], range(9)), header, header]
    (path := tmp_path / "t.csv").write_text("\n".join(rows), encoding="utf-8")
    assert open_source(path, strict=True).names == header.split(",")


def test_an_odd_object_does_not_respell_the_text_in_other_rows():
    town = enum.Enum("Town", {"BERN": "Bern"}, type=str).BERN
    for other in ("Ayr", 7):
        (cells,) = open_source({"town": [town, other]}, strict=True).parts[0].batches()
        assert cells.column("town")[0].as_py() == "Bern"


def as_column(kind, **known):
    column = Column("x", kind, **known)
    return lambda text: column.numbers(pd.DataFrame({"x": typed(text, column)}))


READINGS = {
    **{kind: as_column(kind) for kind in KINDS if kind != "category"},
    "decimal comma": as_column("number", decimal=","),
    "missing codes": as_column("number", missing=("\uff19\uff19", "1E2", "1,5", "refused")),
    "looks": looks_of,
    "ids": lambda text: person_ids(text).fill_null("").to_pylist(),
    "shapes": lambda text: np.hstack(read_shapes([(text, ())], len(text))),
}


@pytest.mark.parametrize("reading", READINGS)
def test_a_cell_is_read_alike_whichever_shortcut_its_batch_allows(reading):
    spellings = (itertools.product(*zip(word, word.upper(), strict=True)) for word in ("missing", "unknown"))
    batches = [
        [*map(str, range(300)), "+1", "-0", ".5", "1e2", "1E-400", "1.5", "1.250", "20240131", "", "NaN"],
        ["".join(letters) for letters in itertools.chain(*spellings)],
        ["1.", "-1.", "inf", "-Infinity", "1e999", "nan(1)", "007"],
        ["1\t000.0", "1\v12", "1\x1c12", "1  000,0", "\ufeff 12.0", "'7'", "2024-01-31", "9:30"],
    ]
    for cells in batches:
        alone = READINGS[reading](pa.array(cells))
        np.testing.assert_equal(READINGS[reading](pa.array([*cells, "(1 \u20ac)", "\xe9"]))[:-2], alone)


def test_declared_types_hold_and_only_the_owner_hears_of_misfits(tmp_path):
    table = patients(50)[["age", "ill"]].astype({"ill": float})
    schema = {"columns": {"age": {"type": "integer"}, "ill": {"type": "integer"}}}
    with pytest.warns(VeilfitWarning) as caught:
        dataset = read(tmp_path / "t.csv", table, "40.5,1", "40,unsure", "41,0.5", schema=schema)[0]
    frame = dataset.collect()
    assert (dataset.n_rows, dataset.target.coded_as) == (51, "integer")
    assert set(frame.ill) == {"0", "1"}
    assert frame.age.isna().tolist() == [False] * 50 + [True]
    told = " ".join(str(warning.message) for warning in caught)
    assert "line 52" in told
    assert "unsure" not in told


def test_a_table_with_no_label_filled_in_is_not_refused(tmp_path):
    dataset = read(tmp_path / "t.csv", patients(20).assign(ill=""))[0]
    assert dataset.fold(len, int.__add__, "Counting") == len(dataset.collect()) == 0


def test_rules_settle_the_types_that_a_vote_of_few_rows_cannot(tmp_path):
    columns = {"age": {"only_if": {"ward": ["east"]}}, "seen": {"at_least": "born"}, "born": {"type": "date"}}
    schema = read(tmp_path / "t.csv", patients(5), epsilon=0.1, schema={"columns": columns})[0].schema
    assert (schema["ward"].kind, schema["seen"].kind) == ("category", "datetime")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_no_value_is_refused_whatever_type_is_declared(kind):
    texts = [
        "a\0b",
        "a\0c",
        "0000-00-00",
        "9999-12-31 23:59:60+99:99",
        "-1e999",
        "1e308",
        "²",
        "9" * 5000,
        "24:00",
    ]
    table = pa.table(
        {
            "text": texts,
            "float": [np.inf, -np.inf, np.nan, 1e308, -1e308, 5e-324, 0.5, 2.0**63, 20240131],
            "integer": [2**63 - 1, -(2**63), *range(7)],
            "moment": pa.array([2**63 - 1, -(2**63) + 1, *range(7)], pa.timestamp("us")),
            "ill": texts,
            "who": texts,
        }
    )
    schema = {"columns": {name: {"type": kind} for name in table.column_names[:-1]}}
    source = open_source(table, schema=schema, person="who", strict=True)
    dataset, _ = read_privately(source, "ill", Recorder())
    assert len(dataset.collect()) == dataset.n_rows
    assert not np.isinf(
        dataset.schema.numbers(replace(dataset, labelled_only=False, n_rows=9).collect())
    ).any()


def test_streaming_gives_the_tallies_of_a_table_that_is_held(tmp_path, monkeypatch):
    table = patients(120)[["age", "ward", "ill"]].assign(who=np.arange(120) % 40)
    held = read(tmp_path / "t.csv", table, person="who", epsilon=1000)[2]
    (tmp_path / "parts").mkdir()
    for part in range(3):
        table[40 * part : 40 * part + 40].to_csv(tmp_path / f"parts/{part}.csv", index=False)
    monkeypatch.setattr(vote, "_HELD_CELLS", 0)
    streamed = Recorder(1000)
    read_privately(open_source(tmp_path / "parts", person="who", strict=True), "ill", streamed)
    for purpose in ("types of the columns", "number of people"):
        np.testing.assert_array_equal(held.asked[purpose][0], streamed.asked[purpose][0])


def test_stored_types_need_no_vote():
    matrix = sparse.random_array((30, 40), density=0.2, random_state=0).tolil()
    matrix[0, 0] = np.inf
    accountant = Recorder()
    dataset, _ = read_privately(*open_labelled(matrix.tocsr(), np.arange(30) % 2, strict=True), accountant)
    assert all(column.kind == "number" and column.sparse for column in dataset.schema)
    np.testing.assert_array_equal(
        dataset.schema.numbers(dataset.collect()),
        np.where(np.isinf(matrix.toarray()), np.nan, matrix.toarray()),
    )


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (pd.date_range("2024-01-01", periods=30).strftime("%Y%m%d").astype(int), 'type = "date"'),
        (2**53 + 1 + 2 * np.arange(30), "too long"),
    ],
)
def test_the_owner_is_warned_of_what_a_stored_type_hides(values, said):
    with pytest.warns(VeilfitWarning, match=f'"x".*{said}'):
        read_privately(open_source(pd.DataFrame({"x": values, "ill": 1})), "ill", Recorder())


@pytest.mark.parametrize("label", ['"1,5"', "unsure", ""])
@pytest.mark.parametrize("schema", [None, {"columns": {"ill": {"categories": [0, 1]}}}])
def test_public_attributes_do_not_depend_on_a_label(tmp_path, label, schema):
    def attributes(last):
        path = tmp_path / "t.csv"
        path.write_text(patients(40)[["dose", "ward", "ill"]].to_csv(index=False) + f"2.500,east,{last}\n")
        source = open_source(path, schema=schema, strict=True, public_attributes=True)
        dataset = read_with_private_labels(source, "ill")
        return dataset.columns, dataset.n_rows, dataset.collect().drop(columns="ill").to_dict()

    assert attributes(label) == attributes("1")


@pytest.mark.parametrize(
    ("others", "warned"), [([], True), (["0.5"], False), (["0,5"], True), (["0.5", "0,5"], True)]
)
def test_a_guessed_notation_is_reported_unless_other_cells_bear_it_out(others, warned, recwarn):
    source = open_source({"dose": ["1.250", *others]})
    report_misfits(source, [Column("dose", "number", decimal=".")], guessed=["dose"])
    assert any("two ways" in str(warning.message) for warning in recwarn) == warned


def stored_types(table):
    cells = next(open_source(table, strict=True).parts[0].batches())
    return [values.type for values in cells.columns.values()]


@pytest.mark.parametrize(
    ("write", "formats"), [("write_sav", ["DATE11", "TIME8", "F8.2"]), ("write_dta", ["%td", "%tc", "%9.0g"])]
)
def test_the_only_date_in_a_column_does_not_set_its_type(tmp_path, write, formats):
    write, types = getattr(pytest.importorskip("pyreadstat"), write), []
    for value in (np.nan, 20_000.0):
        frame = pd.DataFrame({name: [value, np.nan] for name in "abc"})
        write(frame, str(tmp_path / "t"), variable_format=dict(zip("abc", formats, strict=True)))
        types.append(stored_types(tmp_path / "t"))
    assert types[0] == types[1]
    assert (types[0][0], types[0][2]) == (pa.timestamp("us"), pa.float64())
    dates = next(open_source(tmp_path / "t", strict=True).parts[0].batches()).column("a")
    assert pd.isna(typed(dates, Column("a", "datetime"))).tolist() == [False, True]


@pytest.mark.parametrize("odd", [2, 2.5, None, "x", True])
def test_no_value_sets_the_type_of_a_list(odd):
    assert stored_types({"a": [1, odd]}) == stored_types([[1], [odd]]) == [pa.string()]


def test_joining_batches_gives_no_row_the_text_of_another():
    texts = [["yes\0secret"], ["no", "yes", "yes"]]
    batches = [pd.DataFrame({"a": typed(pa.array(own), Column("a", "category"))}) for own in texts]
    assert concatenate(batches)["a"].tolist() == [*texts[0], *texts[1]]


@pytest.mark.parametrize(
    "read",
    [lambda source: read_privately(source, "y", Recorder()), lambda s: read_with_private_labels(s, "y")],
)
def test_rows_with_no_id_get_a_warning(read):
    frame = pd.DataFrame({"id": ["a", "", None, "b"], "x": [1, 2, 2, 1], "y": [0, 1, 0, 1]})
    with pytest.warns(VeilfitWarning, match="Left out 2 rows with no id"):
        read(open_source(frame, person="id", strict=True))
