"""NIST's excerpt of the American Community Survey: its codebook as a schema, and how a release of it is judged."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
from harness import data_path

LABEL, DELTA = "OWN_RENT", 1e-5
TEN = ["SEX", "MSP", "RAC1P", "PINCP_DECILE", "EDU", "AGEP", "HOUSING_TYPE", "DVET", "DEYE", LABEL]
"""NIST's demographic columns."""
BINNED = ("AGEP", "PINCP", "POVPIP")
NOT_APPLICABLE = "N"


def rows():
    """Return the table as text, without the sampling weights and the detailed industry. The label is last."""
    table = pd.read_csv(data_path("census/national2019.csv.gz"), dtype=str)
    return table[[*table.columns.drop(["INDP", "WGTP", "PWGTP", LABEL]), LABEL]]


def codebook(names):
    entries, columns = json.loads(data_path("census/data_dictionary.json").read_text()), {}
    for name in names:
        values = entries[name]["values"]
        if "min" not in values:
            columns[name] = {"type": "category", "categories": list(values)}
            continue
        ends = [values["min"], values["max"], *(int(code) for code in values if code.isdigit())]
        kind = "integer" if isinstance(values["max"], int) else "number"
        columns[name] = {"type": kind, "bounds": [min(ends), max(ends)], "missing": [NOT_APPLICABLE]}
    return {"columns": columns}


def comparable(table):
    """Return numbers where the values are numbers, with NaN for those that do not apply."""
    texts = table.astype(object).replace({NOT_APPLICABLE: None})
    return texts.apply(
        lambda column: column if column.name == "PUMA" else pd.to_numeric(column, errors="coerce")
    )


def pair_distance(real, released):
    """Ages, incomes and POVPIP are cut at the real 5% quantiles, and every other value is a cell."""
    both, codes = pd.concat([comparable(real), comparable(released)]), {}
    for name, values in both.items():
        if name in BINNED:
            cuts = np.unique(values.iloc[: len(real)].quantile(np.arange(1, 20) / 20))
            values = np.where(values.isna(), -1, np.searchsorted(cuts, values))
        codes[name] = pd.factorize(values, use_na_sentinel=False)[0]
    weights = np.repeat([1 / len(real), -1 / len(released)], [len(real), len(released)])
    pairs = (first * (second.max() + 1) + second for first, second in combinations(codes.values(), 2))
    return np.mean([np.abs(np.bincount(cells, weights)).sum() / 2 for cells in pairs])


def impossible(table):
    """Mark the rows that break each of four rules, which every real row keeps."""
    table = comparable(table)
    return pd.DataFrame(
        {
            "child": (table.AGEP < 15) & table[["MSP", "PINCP", "INDP_CAT", "DVET"]].notna().any(axis=1),
            "adult": (table.AGEP >= 15) & table[["MSP", "PINCP", "EDU", "DPHY"]].isna().any(axis=1),
            "quarters": (table.HOUSING_TYPE == 1) == (table.OWN_RENT == 0),
            "children": table.NOC >= table.NPF,
        }
    )
