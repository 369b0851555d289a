import datetime

import pytest

from veilfit import InputError, read_table
from veilfit.tables.reading import infer
from veilfit.tables.rules import broken_rules, rule_order
from veilfit.tables.source import open_source

TABLE = {
    "Admitted": ["2024-01-05", "2024-01-05", "", "2024-03-01"],
    "left": ["2024-01-04", "2024-01-05", "2024-01-01", "2024-03-09"],
    "smoked": ["Yes", "no", "", "Yes"],
    "ward": [1, 2, 1, 3],
    "packs": [1.0, 2.0, 3.0, None],
    "bed": ["22:30", "1:05 am", "", "23:59:59"],
}


def read(columns, **options):
    return infer(open_source(TABLE, schema={"columns": columns}, **options))


def test_broken_rules_are_found_row_by_row():
    data = read({"left": {"at_least": "admitted"}, "packs": {"only_if": {"smoked": "yes", "ward": [1, 2]}}})
    broken = broken_rules(data.collect(), data.columns, data.source.declared)
    assert {rule: rows.tolist() for rule, rows in broken.items()} == {
        "left at least Admitted": [True, False, False, False],
        "packs only if smoked is yes and ward is 1 or 2": [False, True, True, False],
    }
    order = rule_order(data.source.declared)
    assert order.index("Admitted") < order.index("left")


@pytest.mark.parametrize(
    ("columns", "drop", "message"),
    [
        ({"left": {"at_least": "came"}}, (), 'no column "came"'),
        ({"left": {"at_least": "Admitted"}}, "Admitted", "left out"),
        ({"left": {"at_least": "ward"}}, (), "Both must hold"),
        ({"left": {"at_least": "left"}}, (), "circle"),
        ({"ward": {"at_least": "packs"}, "packs": {"only_if": {"ward": [1]}}}, (), "circle"),
        ({"packs": {"only_if": {"ward": ["east"]}}}, (), "cannot hold"),
        (
            {"packs": {"only_if": {"smoked": ["y"]}}, "smoked": {"categories": ["yes", "no"]}},
            (),
            "cannot hold",
        ),
        ({"packs": {"only_if": {"ward": []}}}, (), "only_if must"),
        ({"smoked": {"ordered": True}}, (), "needs the categories"),
        ({"packs": {"decimals": 1.5}}, (), "whole number"),
        ({"left": {"type": "date", "decimals": 1}}, (), "takes decimals"),
        ({"packs": {"type": "number", "bounds": ["01:00", "02:00"]}}, (), "own type"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(columns, drop, message):
    with pytest.raises(InputError, match=message):
        read(columns, drop=drop)


def test_times_and_orders_are_typed():
    data = read({"smoked": {"categories": ["no", "yes"], "ordered": True}})
    frame = data.collect()
    assert frame.bed[1] == datetime.time(1, 5)
    assert data.schema["bed"].numbers(frame)[[0, 1, 3]].tolist() == [81_000, 3_900, 86_399]
    assert frame.smoked.max() == "yes"
    assert read_table(frame).bed.equals(frame.bed)
