"""A clinical job from end to end: draft a schema, start a budget, compare by person, release, train and evaluate.

    python examples/clinical_tables.py clinical
    python examples/clinical.py clinical job

docs/owners.md takes the same steps on the command line.
"""

import argparse
from pathlib import Path

import veilfit

SCHEMA = Path(__file__).with_name("visits.toml")


def run(tables: Path, job: Path) -> None:
    visits, held_out = tables / "visits-train.csv", tables / "visits-test.csv"

    # The draft is copied from the rows. visits.toml is what remains once only public facts are kept.
    veilfit.schema(visits, job / "draft.toml", drop="id")
    table = {"label": "admitted", "person": "id", "schema": SCHEMA}

    budget = job / "visits.budget"
    veilfit.budget(budget, epsilon=3, delta=1e-5)

    report = veilfit.compare(visits, method=["synthetic", "pca"], **table)
    report.save(job / "report")
    print(report)

    # The method and epsilon are settled beforehand: a choice made from the report would be a look at the data.
    release = veilfit.protect(visits, method="synthetic", epsilon=1, budget=budget, **table)
    release.save(job / "release")
    print(f"\n{release.statement}\n\n{veilfit.budget(budget)}\n")

    # The analyst sees only the release's folder.
    veilfit.train(job / "release").save(job / "model.veilfit")

    # The owner tests on other people. Admissions are rare, so one is flagged from a risk of 10% up.
    model = veilfit.load(job / "model.veilfit")
    print(model.evaluate(held_out, positive="yes", threshold=0.1, by="female"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path, help="the folder that clinical_tables.py wrote")
    parser.add_argument("job", type=Path, help="a new folder for the outputs")
    arguments = parser.parse_args()
    try:
        run(arguments.tables, arguments.job)
    except veilfit.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
