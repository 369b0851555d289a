"""The gate for identifiers on exact rows, and the spellings of a person's id."""

import copy
import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.reading import open_private
from veilfit.tables.identifiers import evidence
from veilfit.tables.identifiers.findings import UnsafeColumnsError
from veilfit.tables.identifiers.gate import find_identifiers, screen
from veilfit.tables.people import person_ids
from veilfit.tables.source import open_source

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
N = 1200
RNG, ROW = np.random.default_rng(0), np.arange(N)
FEW, PERSON = RNG.integers(0, 30, N), ROW // 3
SEX = RNG.integers(0, 2, N)[PERSON]
HEIGHT = RNG.normal(1700, 100, N).astype(int)


def each(pattern, numbers=FEW):
    return [pattern.format(number, letter=chr(65 + number % 26)) for number in numbers]


def few(*cells):
    return [*cells, *["none"] * (N - len(cells))]


REPEATED = {
    **dict.fromkeys(
        ["PatientNbr", "hhid", "caseid", "NHS No.", "MRN", "subject", "Patient's name", "住院号"], FEW
    ),
    "who": each("Maria {letter}sson"),
    "listed": each("{letter}ov, Ivan"),
    "titled": each("Mrs Q{letter}"),
    "code": each("P{:04d}"),
    "case": each("AB-{:05d}", PERSON),
    "ref": 400_000_001 + 7919 * FEW,
    "reach": each("p{}@example.org"),
    "ring": each("(555) 010-{:04d}"),
    "abroad": each("+4915112345{:03d}"),
    "stay_id": PERSON * 7,
    "nr": PERSON,
}
UNIQUE = {
    "n": RNG.permutation(N) + 1000,
    "nine": RNG.choice(899_999_999, N, replace=False) + 10**8,
    "padded": each("{:06d}", RNG.choice(10**6, N, replace=False)),
    "login": each("{letter}q{:x}z", ROW),
    "said": few(*each("spoke with the {letter} family today", range(3))),
    "stray": few("write to ann@example.org"),
}
HARMLESS = {
    "fnlwgt": RNG.lognormal(12, 0.5, N).astype(int),
    "turnover": RNG.lognormal(19, 2, N).astype(int),
    "seen": RNG.integers(1_600_000_000, 1_700_000_000, N),
    "ymd": 20240101 + FEW % 28,
    "stamp": each("2024-01-01 10:{0:02d}:{0:02d}"),
    "height": HEIGHT,
    "band": HEIGHT // 50,
    "day": PERSON,
    "ward_id": FEW,
    "unit_id": FEW,
    "paid": RNG.integers(0, 400, N),
    "icd": each("{letter}{:03d}", PERSON),
    "student": RNG.choice(["yes", "no"], N),
    "phone": RNG.integers(0, 2, N),
    "address": RNG.integers(0, 50, N),
    "household": FEW % 7,
    "county": each("Lee {letter}"),
    "hospital": each("Saint {letter} General"),
    "education": each("some college but no degree {letter}", FEW % 6),
    "range": each("{0}000-{0}999", FEW + 1),
    "dose": each("{} mg", ROW),
}


def findings(table, **reading):
    source = open_source(table, **reading)
    return {found.column: found.remedies[0] for found in find_identifiers(source, source.names)}


@pytest.mark.parametrize("saved", [False, True])
def test_identifiers_are_told_from_measurements_and_codes(saved, tmp_path):
    table = pd.DataFrame({"sex": SEX} | HARMLESS | REPEATED | UNIQUE)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    expected = dict.fromkeys(REPEATED, "person") | dict.fromkeys(UNIQUE, "drop")
    assert findings(path if saved else table) == expected


def test_beside_a_person_their_other_ids_are_found_and_their_traits_are_not():
    table = pd.DataFrame(
        {"pid": ROW // 40, "alias": each("q{:x}z", ROW // 40), "sex": SEX, "icd": each("E{}")}
    )
    assert findings(table, person="pid") == {"alias": "drop"}


def test_a_rare_note_is_found_in_a_table_that_is_sampled(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_ROWS", 100)
    assert set(findings(pd.DataFrame(UNIQUE))) >= {"said", "stray", "nine", "login"}


def test_one_refusal_names_every_column_and_each_remedy_lifts_it(people, cli):
    table = people.assign(patient_id=ROW[:400] // 2, who=REPEATED["who"][:400], ref=REPEATED["ref"][:400])
    table.to_csv("t.csv", index=False)
    with pytest.raises(UnsafeColumnsError) as refusal:
        veilfit.protect(table, label="outcome", method="groups")
    assert [found.column for found in copy.copy(refusal.value).findings] == ["patient_id", "who", "ref"]
    assert "Maria" not in str(refusal.value)
    for verb in (("protect", "--method", "groups"), ("compare",), ("train",)):
        assert cli(*verb, "t.csv", "--label", "outcome", "-o", "out", status=2).output.count('--keep "') == 3
    remedies = "--person", "patient_id", "--drop", "who", "--keep", "ref"
    cli("protect", "t.csv", "--label", "outcome", "--method", "groups", *remedies, "-o", "out")
    assert set(veilfit.load("out").table) - set(people) == {"ref", "group"}


def test_a_schema_can_leave_an_identifier_out_but_cannot_let_one_in(people, tmp_path):
    table = people.assign(who=REPEATED["who"][:400])
    veilfit.schema(table, drafted := tmp_path / "schema.toml")
    for schema in (drafted, {"columns": {"who": {"categories": sorted(set(table.who))}}}):
        with pytest.raises(UnsafeColumnsError):
            veilfit.protect(table, label="outcome", method="groups", schema=schema)
    options = {"label": "outcome", "method": "groups", "schema": {"columns": {"who": {"identifier": True}}}}
    with pytest.warns(VeilfitWarning, match='--person "who"'):
        assert "who" not in veilfit.protect(table, **options).table
    with pytest.raises(InputError, match="cannot be kept"):
        veilfit.protect(table, keep="who", **options)


def test_a_group_may_be_any_code_but_not_a_name(people):
    table = people.assign(block=each("B{:05d}", ROW[:400] // 4), carer=REPEATED["who"][:400])
    veilfit.protect(table, label="outcome", method="groups", group_by="block", drop="carer")
    with pytest.raises(UnsafeColumnsError, match="people's names"):
        veilfit.protect(table, label="outcome", method="groups", group_by="carer", drop="block")


def test_the_public_tables_raise_no_false_alarm(data_dir, adult_columns):
    with (data_dir / "kdd99/columns.csv").open() as stream:
        kdd = pd.read_csv(
            data_dir / "kdd99/corrected.gz", names=[row["name"] for row in csv.DictReader(stream)], nrows=9000
        )
    tables = {path.name: (path, None) for path in data_dir.glob("*/*.csv*") if path.parent.name != "kdd99"}
    tables |= {"adult": (data_dir / "adult/adult.data.gz", adult_columns), "kdd": (kdd, None)}
    refused = {name: findings(table, columns=columns) for name, (table, columns) in tables.items()}
    assert {name: found for name, found in refused.items() if found} == {"visits.csv.gz": {"id": "person"}}
    assert screen(open_source(data_dir / "sparse/sms_spam.svm.gz"), "label").screened
    for name in ("adult", "national2019.csv.gz", "flights.csv.gz"):
        source = open_source(tables[name][0], columns=tables[name][1], strict=True)
        assert open_private(
            source, source.names[2], Guarantee("differential privacy", 10, 1e-6, "row"), 50
        ).left


@given(st.integers(1, 10**12), st.integers(1, 10**12))
def test_an_id_is_one_person_however_it_is_written_and_two_ids_are_two(number, other):
    spellings = (
        "{}",
        "{}.0",
        "{},00",
        "000{}",
        " {} ",
        "{:,}",
        "{:,}.00",
        "'{}",
        '="{}"',
        "{:.12E}",
        "{}\u200b",
    )
    written = [form.format(number) for form in spellings] + [f"{number:_}".replace("_", " ")]
    written += [
        f"{number:010d}"[:3] + "-" + f"{number:010d}"[3:],
        str(number).translate(range(0xFEE0, 0xFF20)),
    ]
    assert set(person_ids(pa.array(written)).to_pylist()) == set(
        person_ids(pa.array([float(number)])).to_pylist()
    )
    assert len(person_ids(pa.array([number, other])).unique()) == len({number, other})


@pytest.mark.parametrize(
    ("ids", "n_people"),
    [
        (["José Ruiz", "JOSE  RUIZ", "jose-ruiz"], 1),
        (["P-007", "p7", "P 07"], 1),
        (["1-12", "11-2", "1/012"], 3),
    ],
)
def test_ids_that_are_text(ids, n_people):
    assert len(person_ids(pa.array(ids)).unique()) == n_people


def test_rows_with_no_id_are_left_out_under_a_guarantee(people):
    table = people.assign(pid=[*range(300), *["", "NA", "?", None] * 25]).astype({"pid": "str"})
    schema = {"columns": {"outcome": {"categories": ["ill", "well"]}}}
    with pytest.warns(VeilfitWarning, match="Left out 100 rows with no id"):
        release = veilfit.protect(table, label="outcome", method="labels", person="pid", schema=schema)
    assert sorted(release.table.age) == sorted(table.age[:300])
