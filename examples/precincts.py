"""Party shares by race in 212 North Carolina precincts, estimated from precinct totals alone.

    python examples/precincts.py senc_precincts.csv

The file is the table `senc` of R's eiPack, as CSV. Its race-by-party counts are read only to judge the estimates.
"""

import argparse

import numpy as np
import pandas as pd

import veilfit

RACES = {"white": "wh", "black": "bl", "natam": "natam"}  # The values begin the race-by-party columns' names.
PARTIES = ["dem", "rep", "non"]
ATTRIBUTES = {
    "race": ["race"],
    "race and county": ["race", "county"],
    "race and the precinct's mix": ["race", "black_share", "natam_share"],
}


def one_row_per_voter(totals: pd.DataFrame) -> pd.DataFrame:
    """Return each voter's precinct, county and race, and the precinct's racial mix."""
    cells = totals[list(RACES)].rename_axis(index="precinct", columns="race").stack()
    voters = cells.index.repeat(cells).to_frame(index=False)
    mix = totals[["black", "natam"]].div(totals["total"], axis=0).add_suffix("_share")
    return voters.join(totals["county"], on="precinct").join(mix, on="precinct")


def estimate(voters: pd.DataFrame, counts: pd.DataFrame, columns: list[str]) -> veilfit.Model:
    return veilfit.train(voters[["precinct", *columns]], group_by="precinct", counts=counts, seed=0)


def crossed(voters: pd.DataFrame, chances: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """Add up the voters' chances of each party, by precinct and race."""
    return pd.DataFrame(chances, columns=classes).groupby([voters["precinct"], voters["race"]]).sum()[PARTIES]


def bounds(table: pd.DataFrame, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the least and the greatest crossed counts that the totals allow, which rest on no assumption."""
    precincts = table.loc[truth.index.get_level_values("precinct")].set_axis(truth.index)
    of_race = truth.sum(axis=1)
    fewest = precincts[PARTIES].add(of_race - precincts["total"], axis=0).clip(lower=0)
    return fewest, precincts[PARTIES].clip(upper=of_race, axis=0)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def main(path: str) -> None:
    table = pd.read_csv(path).rename_axis("precinct")
    voters, counts = one_row_per_voter(table), table[PARTIES]
    by_race = {
        race: table[[prefix + p for p in PARTIES]].set_axis(PARTIES, axis=1) for race, prefix in RACES.items()
    }
    truth = pd.concat(by_race, names=["race"]).swaplevel().sort_index()
    truth = truth[truth.sum(axis=1) > 0]
    fewest, most = bounds(table, truth)

    estimates, notes = {}, {}
    for name, columns in ATTRIBUTES.items():
        model = estimate(voters, counts, columns)
        estimates[name], notes[name] = (
            crossed(voters, model.predict_proba(voters), model.classes),
            model.notes[0],
        )
        if "mix" not in name:
            adjusted = model.predict_proba(voters, group_by="precinct", counts=counts)
            estimates[f"{name}, adjusted"] = crossed(voters, adjusted, model.classes)

    def percent(cells: pd.DataFrame) -> pd.Series:
        people = truth.groupby("race").sum().sum(axis=1)
        return 100 * cells.groupby("race").sum().div(people, axis=0).loc[list(RACES)].stack()

    row("race", "party", "true", "totals allow", *estimates)
    row("---", "---", *["---:"] * (2 + len(estimates)))
    for cell, share in percent(truth).items():
        allowed = f"{percent(fewest)[cell]:.0f} to {percent(most)[cell]:.0f}"
        row(*cell, f"{share:.1f}", allowed, *(f"{percent(each)[cell]:.1f}" for each in estimates.values()))
    print()
    row("estimate", "mean error of those shares", "mean error within a precinct", "precincts out of bounds")
    row("---", *["---:"] * 3)
    for name, cells in estimates.items():
        overall = (percent(cells) - percent(truth)).abs().mean()
        within = 100 * (cells - truth).abs().mean(axis=1).sum() / len(voters)
        impossible = ((cells < fewest - 0.5) | (cells > most + 0.5)).any(axis=1).groupby("precinct").any()
        row(name, f"{overall:.1f}", f"{within:.1f}", impossible.sum())
    for name, note in notes.items():
        print(f"\n{name}: {note}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="senc_precincts.csv")
    main(parser.parse_args().path)
