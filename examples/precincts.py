"""Party shares by race in 212 North Carolina precincts, estimated from precinct totals alone.

    python examples/precincts.py senc_precincts.csv

The file is the table `senc` of R's eiPack, as CSV. Its race-by-party counts are read only to judge the estimates.
"""

import argparse

import numpy as np
import pandas as pd

from veilfit import ProportionClassifier

RACES = {"white": "wh", "black": "bl", "natam": "natam"}  # The values begin the race-by-party columns' names.
PARTIES = ["dem", "rep", "non"]


def one_row_per_voter(totals: pd.DataFrame) -> pd.DataFrame:
    """Return each voter's precinct, county and race, and the precinct's racial mix."""
    cells = totals[list(RACES)].rename_axis(index="precinct", columns="race").stack()
    voters = cells.index.repeat(cells).to_frame(index=False)
    mix = totals[["black", "natam"]].div(totals["total"], axis=0).add_suffix("_share")
    return voters.join(totals["county"], on="precinct").join(mix, on="precinct")


def estimate(voters: pd.DataFrame, counts: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, float]:
    """Return each race's party shares, and the error of held-out precincts' counts."""
    model = ProportionClassifier(random_state=0).fit(
        voters[columns], groups=voters["precinct"], counts=counts
    )
    chances = pd.DataFrame(model.predict_proba(voters[columns]), columns=model.classes_)
    return chances.groupby(voters["race"]).mean().loc[list(RACES), PARTIES], model.validation_.error


def bounds(totals: pd.DataFrame, race: str, party: str) -> tuple[float, float]:
    """Return the least and the greatest share that the totals allow, which rest on no assumption."""
    fewest = np.maximum(totals[race] + totals[party] - totals["total"], 0)
    most = np.minimum(totals[race], totals[party])
    return fewest.sum() / totals[race].sum(), most.sum() / totals[race].sum()


def main(path: str) -> None:
    table = pd.read_csv(path)
    totals = table[["county", "total", *RACES, *PARTIES]]
    voters = one_row_per_voter(totals)
    estimates = {
        "race": estimate(voters, totals[PARTIES], ["race"]),
        "race, county": estimate(voters, totals[PARTIES], ["race", "county"]),
        "race, precinct's mix": estimate(voters, totals[PARTIES], ["race", "black_share", "natam_share"]),
    }

    truth = pd.DataFrame(
        [
            [table[prefix + party].sum() / table[race].sum() for party in PARTIES]
            for race, prefix in RACES.items()
        ],
        index=list(RACES),
        columns=PARTIES,
    )
    print(f"| race | party | true, % | totals allow | {' | '.join(f'from {name}' for name in estimates)} |")
    print("| --- | --- " + "| ---: " * (2 + len(estimates)) + "|")
    for (race, party), share in truth.stack().items():
        low, high = bounds(totals, race, party)
        cells = " | ".join(f"{100 * shares.loc[race, party]:.1f}" for shares, _ in estimates.values())
        print(f"| {race} | {party} | {100 * share:.1f} | {100 * low:.0f} to {100 * high:.0f} | {cells} |")
    misses = " | ".join(
        f"{100 * (shares - truth).abs().mean(axis=None):.1f}" for shares, _ in estimates.values()
    )
    print(f"| mean error, points | | | | {misses} |")
    errors = " | ".join(f"{error:.0f}" for _, error in estimates.values())
    print(f"| held-out error, voters | | | | {errors} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="senc_precincts.csv")
    main(parser.parse_args().path)
