"""`synthetic` beside OpenDP's AIM at the same rho: pair distance, processor time and peak memory.

    python benchmarks/aim.py PYTHON [adult] [census_ten]
    python benchmarks/aim.py --growth

PYTHON needs `pip install "opendp[mbi]" pandas`. AIM is given the categories and each number's bins for free, and
a number is then drawn from the real ones in its bin. `--growth` gives veilfit's memory on Adult, repeated.
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import census
import numpy as np
import pandas as pd
from harness import adult, command_cost

BINS = {"adult": 10, "census_ten": 20}
"""As many as the table's pair distance has."""


def ours(folder, label, *options):
    command = [sys.executable, "-m", "veilfit", "protect", folder / "table.csv", "--label", label, "--force"]
    return command_cost([*command, "--method", "synthetic", "-o", folder / "release", *options])


def aim(folder, rho):
    """Run under the peer's Python, on the codes of the cells."""
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    codes = pl.read_csv(folder / "codes.csv")
    keys = {name: list(range(codes[name].max() + 1)) for name in codes.columns}
    # OpenDP 0.16 rounds its parts of a budget up, and overruns one that has no room for that.
    context = dp.Context.compositor(
        data=codes.lazy(), privacy_unit=dp.unit_of(contributions=1), privacy_loss=dp.loss_of(rho=rho * 1.001)
    )
    query = context.query(rho=rho).select(*keys).contingency_table(keys=keys, algorithm=dp.mbi.AIM(queries=2))
    query.release().synthesize(rows=len(codes)).write_csv(folder / "drawn.csv")


def cells(values, n_bins):
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.nunique() > 20:
        values = np.searchsorted(np.unique(numbers.quantile(np.arange(1, n_bins) / n_bins)), numbers)
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def compare(python, name, folder):
    import veilfit
    from veilfit.study.fidelity import distances

    table, options = adult()[0] if name == "adult" else census.rows()[census.TEN], []
    table.to_csv(folder / "table.csv", index=False)
    if name == "census_ten":
        entries = census.codebook(table)["columns"].items()
        lines = [
            f"[columns.{c}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in e.items()) for c, e in entries
        ]
        (folder / "schema.toml").write_text("".join(lines))
        options = ["--schema", folder / "schema.toml", "--delta", str(census.DELTA)]

    def report(tool, rows, seconds, megabytes):
        pair = distances(table, rows).pair if name == "adult" else census.pair_distance(table, rows)
        print(f"| {name} | {tool} | {pair:.4f} | {seconds:.1f} | {megabytes:.0f} |", flush=True)

    used, release = ours(folder, table.columns[-1], *options), veilfit.load(folder / "release")
    report("veilfit", release.table, *used)
    codes = table.apply(cells, n_bins=BINS[name])
    codes.to_csv(folder / "codes.csv", index=False)
    used = command_cost([python, __file__, "--peer", folder, str(release.manifest.details["rho"])])
    # OpenDP gives each column a further, null category, in which noise puts a few rows.
    drawn, rng = pd.read_csv(folder / "drawn.csv").dropna().astype(int), np.random.default_rng(0)
    for column, own in codes.items():
        sizes, wanted = np.bincount(own), drawn[column].to_numpy()
        drawn[column] = table[column].to_numpy()[
            np.argsort(own.to_numpy())[(sizes.cumsum() - sizes)[wanted] + rng.integers(sizes[wanted])]
        ]
    report("AIM", drawn, *used)


def growth(folder):
    for times in (1, 10, 30):
        table = pd.concat([adult()[0]] * times)
        table.to_csv(folder / "table.csv", index=False)
        seconds, megabytes = ours(folder, "income")
        print(f"| {len(table):,} rows | {seconds:.0f} s | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1] == "--peer":
            aim(Path(sys.argv[2]), float(sys.argv[3]))
        elif sys.argv[1] == "--growth":
            growth(Path(folder))
        else:
            print(
                "| Table | Tool | Pair distance | Processor seconds | Peak MB |\n| --- | --- | --- | --- | --- |"
            )
            for name in sys.argv[2:] or BINS:
                compare(os.path.abspath(sys.argv[1]), name, Path(folder))
