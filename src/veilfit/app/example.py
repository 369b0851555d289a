"""An invented table of hospital stays, for trying the app without anyone's records."""

import numpy as np
import pandas as pd

NAME = "example-stays.csv"


def example_table(n_people: int = 4000) -> str:
    """Return the table as CSV: a few stays for each patient, with identifiers and a rare outcome."""
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(n_people), rng.integers(1, 4, n_people))
    age = rng.normal(62, 15, n_people).clip(18, 95).round().astype(int)[who]
    diabetes = (rng.random(n_people) < 0.25)[who]
    emergency = rng.random(len(who)) < 0.4
    days = 1 + rng.poisson(2 + 2 * emergency).clip(max=29)
    log_odds = -3.6 + (age - 62) / 16 + 1.1 * diabetes + 0.9 * emergency + (days - 4) / 5
    table = {
        "patient_id": [f"P{number + 10_000}" for number in who],
        "email": [f"patient{number}@example.org" for number in who],
        "age": age,
        "sex": rng.choice(["female", "male"], n_people)[who],
        "diabetes": np.where(diabetes, "yes", "no"),
        "admission": np.where(emergency, "emergency", "planned"),
        "ward": rng.choice(["cardiology", "general", "renal", "surgery"], len(who)),
        "days": days,
        "systolic": rng.normal(110 + age / 3, 14).round().astype(int),
        "readmitted": np.where(rng.logistic(size=len(who)) < log_odds, "yes", "no"),
    }
    return str(pd.DataFrame(table).to_csv(index=False))
