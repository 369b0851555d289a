"""The graph's inputs: each raw column, read as `predict` reads it."""

import numpy as np
import pyarrow as pa
from onnx import TensorProto

from veilfit.models.exporting.graph import Attribute, Graph, Tensor
from veilfit.tables.schema import SECONDS_A_DAY, Column
from veilfit.tables.types.conversion import missing_codes, typed

_TIME = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_FORMS = {
    "time": (_TIME, "HH:MM or HH:MM:SS", "0:00"),
    "date": (rf"{_DATE}([ T]{_TIME})?", "YYYY-MM-DD", "1970-01-01"),
    "datetime": (rf"{_DATE}([ T]{_TIME})?", "YYYY-MM-DD HH:MM:SS, in UTC if it has a zone", "1970-01-01"),
}
"""For each type: the text that it takes, that in words, and the text of its zero."""
_DAYS_TO_1970 = 719_469
"""From the last day of February in the year 0."""


def read_input(graph: Graph, column: Column) -> Attribute:
    if column.is_category:
        return _category(graph, column)
    if column.kind in _FORMS:
        values = _moment(graph, column)
    else:
        values = graph.input(column.name, is_text=False, doc=f"{column.kind}; NaN if missing")
    for code in missing_codes(column):
        values = graph("Where", graph("Equal", values, code), np.nan, values)
    is_valid = graph("Less", graph("Abs", values), np.inf)
    if column.bounds is not None:
        low, high = map(float, column.bounds)
        # New rows may have fractions where training had whole numbers, but a time stays whole.
        values = graph(
            "Clip", values, *((np.ceil(low), np.floor(high)) if column.kind == "time" else (low, high))
        )
    return Attribute(graph("Where", is_valid, values, np.nan))


def _category(graph: Graph, column: Column) -> Attribute:
    """ONNX cannot fold letter case without a locale, so the usual spellings of each category are listed."""
    names = column.categories or ()
    spellings = [*names, *(other for other, _ in column.aliases)]
    cased = [
        text
        for name in spellings
        for text in (name, name.lower(), name.upper(), name.title(), name.capitalize())
    ]
    cased += [f"{name}.0" for name in spellings if name.isdecimal()]
    texts = list(dict.fromkeys(spaced for text in cased for spaced in (text, f" {text}", f"{text} ")))
    places = typed(pa.array(texts, pa.string()), column).codes.astype(np.int64)
    codes = graph(
        "LabelEncoder",
        graph.flat(graph.input(column.name, is_text=True, doc='category; "" if missing')),
        keys_strings=["", *texts],
        values_int64s=[len(names), *(places % (len(names) + 1)).tolist()],
        default_int64=len(names),
    )
    values = graph("Gather", np.append(np.arange(len(names)), np.nan)[:, None], codes)
    return Attribute(values, codes, len(names))


def _moment(graph: Graph, column: Column) -> Tensor:
    """Read a date or a time. Text in another notation stops the run: to call it missing would give a wrong risk."""
    pattern, notation, zero = _FORMS[column.kind]
    given = graph.input(column.name, is_text=True, doc=f'{column.kind}, as {notation}; "" if missing')
    is_missing = graph("RegexFullMatch", given, pattern="")
    text = graph.flat(graph("Where", is_missing, zero, given))
    is_unread = graph(
        "Cast", graph("Not", graph("RegexFullMatch", text, pattern=pattern)), to=TensorProto.INT64
    )
    text = graph(
        "StringConcat", text, graph("Gather", [""], is_unread, title=f"Write {column.name} as {notation}. ")
    )

    def pieces(text: Tensor, padding: str, places: list[int], **split: str) -> list[Tensor]:
        found = graph("StringSplit", graph("StringConcat", text, padding), **split)
        return [graph("Gather", found, place, axis=1) for place in places]

    if column.kind != "time":
        before, after = pieces(text, "T0:00", [0, 1], delimiter="T")
        day, text = pieces(
            graph("StringConcat", graph("StringConcat", before, " "), after), " ", [0, 1], delimiter=" "
        )
    clock = [
        graph("Cast", piece, to=TensorProto.DOUBLE) for piece in pieces(text, ":0", [0, 1, 2], delimiter=":")
    ]
    value = graph("Add", graph("Mul", graph("Add", graph("Mul", clock[0], 60.0), clock[1]), 60.0), clock[2])
    if column.kind != "time":
        parts = [
            graph("Cast", piece, to=TensorProto.INT64) for piece in pieces(day, "", [0, 1, 2], delimiter="-")
        ]
        seconds = graph("Cast", graph("Mul", _days(graph, *parts), SECONDS_A_DAY), to=TensorProto.DOUBLE)
        value = graph("Div", graph("Add", seconds, value), float(SECONDS_A_DAY))
    return graph("Where", is_missing, np.nan, graph("Unsqueeze", value, [1]))


def _days(graph: Graph, year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    """Count days since 1970. Years start in March, so that a leap day is the last."""
    year = graph("Sub", year, graph("Cast", graph("Less", month, 3), to=TensorProto.INT64))
    starts = (153 * ((np.arange(13) + 9) % 12) + 2) // 5 - _DAYS_TO_1970
    days = graph("Add", graph("Add", graph("Mul", year, 365), graph("Gather", starts, month)), day)
    for operator, period in (("Add", 4), ("Sub", 100), ("Add", 400)):
        days = graph(operator, days, graph("Div", year, period))
    return days
