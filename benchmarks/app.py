"""`veilfit split` against pandas with scikit-learn, and the app's pages while a job runs. The tables are generated."""

import html
import io
import re
import resource
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measured

from veilfit.app.example import example_table
from veilfit.app.work import column_key

PEER = """
import sys, pandas as pd
from sklearn.model_selection import train_test_split
table = pd.read_csv(sys.argv[1], dtype=str, keep_default_na=False)
ill = (table["readmitted"] == "yes").groupby(table["patient_id"]).any()
aside = table["patient_id"].isin(train_test_split(ill.index.to_numpy(), test_size=0.25, stratify=ill)[1])
table[~aside].to_csv(sys.argv[2] + "/peer-train.csv", index=False)
table[aside].to_csv(sys.argv[2] + "/peer-test.csv", index=False)
"""
LOOK = "import sys; from veilfit.jobs.overview import overview; overview(sys.argv[1])"
PAGES = ("columns", "facts", "budget", "compare", "release", "test")
ROUNDS = 10


def cost(name: str, *words: str | Path) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, memory = measured([sys.executable, *words])
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"| {name} | {seconds:.1f} s of processor time | {memory:.0f} MB |", flush=True)


def long_tables(folder: Path) -> None:
    for n_people in (500_000, 1_500_000):
        (table := folder / "long.csv").write_text(text := example_table(n_people))
        print(f"{text.count(chr(10)) - 1:,} rows, {len(text) / 1e6:.0f} MB")
        cost("opening it in the app", "-c", LOOK, table)
        roles = ("--label", "readmitted", "--person", "patient_id")
        cost("veilfit split", "-m", "veilfit", "split", table, *roles, "-o", folder, "--force")
        cost("pandas and scikit-learn", "-c", PEER, table, folder)


def pages(folder: Path) -> None:
    table = pd.read_csv(io.StringIO(example_table(2000)))
    answers = np.random.default_rng(0).integers(0, 5, (len(table), 300 - table.shape[1]))
    table.join(pd.DataFrame(answers).add_prefix("question_")).to_csv(folder / "wide.csv", index=False)
    client = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    command = [sys.executable, "-m", "veilfit", "app", str(folder), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            base = client.open(app.stdout.readline().strip()).url + "tables/wide.csv/"

            def ask(page: str, **form: object) -> str:
                body = urllib.parse.urlencode(form, doseq=True).encode() if form else None
                return html.unescape(client.open(base + page, body).read().decode())

            def run(page: str, **form: object) -> None:
                shown = ask(page, **form)
                while re.search("data-job=", shown):
                    time.sleep(1)
                    shown = ask("columns")

            run("", open=1)
            keys = {"label": column_key("readmitted"), "person": column_key("patient_id")}
            run("columns", step="split", turn=1, test=25, **keys)
            ask("compare", step="compare", turn=1, hide="label", method=["synthetic", "anonymize", "labels"])
            time.sleep(5)
            seconds = {page: [] for page in PAGES}
            for page in PAGES * ROUNDS:
                start = time.perf_counter()
                assert "data-job=" in ask(page), "The job ended too soon."
                seconds[page].append(time.perf_counter() - start)
            for page, own in seconds.items():
                print(f"| {page} | median {np.median(own):.3f} s | worst {max(own):.3f} s |")
        finally:
            app.terminate()


if __name__ == "__main__":
    for part in sys.argv[1:] or ("pages", "long_tables"):
        with tempfile.TemporaryDirectory() as scratch:
            {"pages": pages, "long_tables": long_tables}[part](Path(scratch))
