"""Properties of the reader and the writer, on generated tables and on damaged bytes."""

import csv
import datetime
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilfit import InputError, read_table
from veilfit.tables.formats.writing import escape, to_arrow, unescape, write_table
from veilfit.tables.types.dates import parse_dates
from veilfit.tables.types.numbers import parse_numbers

WORDS = st.text("ab=+-@'\",;\t\n é中", max_size=6).map(lambda text: f"{text.lstrip()}z")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips") / "table.csv"


@given(
    st.lists(
        st.tuples(WORDS, NUMBERS, st.dates(datetime.date(1700, 1, 1), datetime.date(2200, 1, 1))), min_size=1
    )
)
def test_what_is_written_reads_back(path, rows):
    words, numbers, dates = map(list, zip(*rows, strict=True))
    table = pd.DataFrame({"=word": words, "a, b": numbers, "日期": pd.to_datetime(dates)})
    write_table(path, [to_arrow(table)], "csv")
    back = read_table(path, schema={"columns": {"=word": {"categories": sorted(set(words))}}})
    assert list(back) == list(table)
    assert [back[name].tolist() for name in back] == [table[name].tolist() for name in table]
    with path.open(encoding="utf-8", newline="") as stream:
        assert not any(record[0].lstrip()[0] in "=+-@" for record in csv.reader(stream))


@given(st.lists(st.text("'=+-@ \t1a")))
def test_escaping_is_exact(texts):
    assert unescape(escape(pa.array(texts, pa.string()))).to_pylist() == texts


@given(
    st.lists(st.tuples(st.text('ab,;\t"\n', max_size=5), st.integers(-999, 999)), min_size=2, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(max_examples=100)
def test_reads_what_the_csv_module_writes(path, rows, separator, quoting, line_end):
    rows = [(f"x{text}x", number) for text, number in rows]
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator=line_end)
        writer.writerows([("text", "number"), *rows])
    schema = {"columns": {"text": {"categories": sorted({text for text, _ in rows})}}}
    assert list(read_table(path, schema=schema).itertuples(index=False, name=None)) == rows


@given(
    st.lists(
        st.sampled_from([*',;\t"\n\r .1a\0\ufeff', "1:2", "2024-01-01", "Total", "sep=", "1e999"]),
        max_size=30,
    )
)
@settings(max_examples=300)
def test_any_text_gives_a_table_or_a_message(path, pieces):
    path.write_text("".join(pieces), encoding="utf-8")
    with suppress(InputError):
        assert len(read_table(path))


@given(st.sampled_from(["to_parquet", "to_excel"]), st.integers(0, 2**32))
@settings(max_examples=60)
def test_a_damaged_binary_file_gives_a_table_or_a_message(path, make_people, writer, seed):
    rng, file = np.random.default_rng(seed), path.with_suffix(".xlsx")
    getattr(make_people(8), writer)(file, index=False)
    data = np.frombuffer(file.read_bytes(), np.uint8).copy()
    data[rng.integers(4, len(data), 3)] = rng.integers(0, 256, 3)
    file.write_bytes(data.tobytes())
    with suppress(InputError):
        assert len(read_table(file))


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["", "$", "€ "]),
)
def test_grouped_numbers(cents, marks, currency):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_numbers(pa.array([currency + text]), marks[1])[0] == cents / 100


@given(
    st.datetimes(datetime.datetime(1000, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S"]
    ),
)
def test_dates_as_strftime_writes_them(moment, pattern):
    seconds = (moment.replace(microsecond=0) - datetime.datetime(1970, 1, 1)).total_seconds()
    assert parse_dates(pa.array([moment.strftime(pattern)]), True)[0] == seconds / 86_400
