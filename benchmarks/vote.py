"""How often the noisy vote gives a column the wrong type, at epsilon 1, on invented tables of known types."""

import numpy as np
import pandas as pd

from veilfit.privacy.accountant import Accountant
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.vote import Vote
from veilfit.tables.source import open_source
from veilfit.tables.types.election import Election

RUNS = 100
KINDS = ("number", "category", "datetime")
FULL, GAPPY = (1.0,), (1.0, 1.0, 0.5, 0.2, 0.1)
"""The shares of the rows that the columns fill, in turn."""
TABLES = ((4000, 50, GAPPY), (1000, 50, FULL), (800, 12, FULL), (300, 5, FULL), (100, 5, FULL))


def invented(n_rows, n_columns, shares, rng):
    columns, kinds = {}, {}
    for place in range(n_columns):
        kind = kinds[f"c{place}"] = KINDS[place % len(KINDS)]
        values = {
            "number": rng.normal(50, 9, n_rows).round(1),
            "category": rng.choice(list("abc"), n_rows),
            "datetime": np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows),
        }[kind]
        filled = rng.random(n_rows) < shares[place // len(KINDS) % len(shares)]
        columns[f"c{place}"] = np.where(filled, values.astype(str), "")
    return open_source(pd.DataFrame(columns)), kinds


def main():
    print("| Rows | Columns | Filled | Wrong columns, mean | Worst run |\n| --- | --- | --- | --- | --- |")
    for n_rows, n_columns, shares in TABLES:
        source, kinds = invented(n_rows, n_columns, shares, np.random.default_rng(1))
        wrong = []
        for _ in range(RUNS):
            accountant = Accountant(Guarantee("differential privacy", 1.0, 1e-6))
            found = Election(Vote(source, accountant, list(kinds))).kinds(
                dict.fromkeys(kinds, "number"), None
            )
            wrong.append(sum(found[name] != kind for name, kind in kinds.items()))
        filled = "all" if shares == FULL else f"{min(shares):.0%} to all"
        print(f"| {n_rows:,} | {n_columns} | {filled} | {np.mean(wrong):.2f} | {max(wrong)} |")


if __name__ == "__main__":
    main()
