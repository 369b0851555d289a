"""`veilfit protect --method pca` from file to release, against a pandas and scikit-learn script."""

import gzip
import sys
import tempfile
from pathlib import Path

import pandas as pd
from harness import data_path, measured

SCRIPT = """
import sys
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1]).sample(frac=1)
label = table.pop("label")
scores = PCA(0.85).fit_transform(StandardScaler().fit_transform(pd.get_dummies(table, dtype=float)))
pd.DataFrame(scores).assign(label=label.to_numpy()).to_csv(sys.argv[2], index=False)
"""


def main() -> None:
    header = ",".join([*pd.read_csv(data_path("kdd99/columns.csv")).iloc[:-1, 0], "label"]).encode() + b"\n"
    rows = gzip.decompress(data_path("kdd99/kddcup.data_10_percent.gz").read_bytes())
    n_rows = rows.count(b"\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def protect(copies: int, *words: str) -> tuple[float, float]:
            with (folder / "table.csv").open("wb") as stream:
                stream.writelines([header, *[rows] * copies])
            command = [sys.executable, "-m", "veilfit", "protect", folder / "table.csv", "--label", "label"]
            return measured([*command, "-o", folder / "release", "--force", "--method", *words])

        print("| Program | Rows | Seconds | Peak MB | Time ratio | Memory ratio |\n|" + " --- |" * 6)

        def show(program: str, copies: int, found: tuple[float, float]) -> None:
            ratios = f"{found[0] / base[0]:.2f} | {found[1] / base[1]:.2f}"
            print(
                f"| {program} | {n_rows * copies:,} | {found[0]:.1f} | {found[1]:.0f} | {ratios} |",
                flush=True,
            )

        base = min(protect(1, "pca") for _ in range(2))
        show("veilfit", 1, base)
        script = [sys.executable, "-c", SCRIPT, folder / "table.csv", folder / "out.csv"]
        show("pandas and scikit-learn", 1, measured(script))
        show("veilfit, `--format parquet`", 1, protect(1, "pca", "--format", "parquet"))
        show("veilfit", 10, protect(10, "pca"))


if __name__ == "__main__":
    main()
