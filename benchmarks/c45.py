"""C45Classifier against Weka's J48 on Adult: agreement, and processor time. Needs Debian's `weka` and a JDK."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, cpu_timed

from veilfit import C45Classifier

WEKA = Path("/usr/share/java/weka.jar")
# The least of four builds in one warm JVM, in the building thread alone: no compiler or garbage collector.
TIMER = """
public class Timer {
    public static void main(String[] words) throws Exception {
        var rows = new weka.core.Instances(new java.io.FileReader("train.arff"));
        rows.setClassIndex(rows.numAttributes() - 1);
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long least = Long.MAX_VALUE;
        for (int turn = 0; turn < 4; turn++) {
            long start = clock.getCurrentThreadCpuTime();
            new weka.classifiers.trees.J48().buildClassifier(rows);
            least = Math.min(least, clock.getCurrentThreadCpuTime() - start);
        }
        System.out.println(least / 1e9);
    }
}
"""


def arff(table: pd.DataFrame, train: pd.DataFrame) -> str:
    lines = ["@relation adult"]
    for name, column in train.items():
        values = (
            "numeric" if column.dtype.kind in "if" else "{" + ",".join(sorted(column.dropna().unique())) + "}"
        )
        lines.append(f"@attribute {name} {values}")
    return "\n".join([*lines, "@data", table.to_csv(header=False, index=False, na_rep="?")])


def j48(folder: str, *options: str) -> str:
    command = ["java", "-cp", str(WEKA), "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
    return subprocess.check_output([*command, *options], cwd=folder, text=True)


def main() -> None:
    if not WEKA.exists():
        sys.exit("Install Weka: apt-get install weka")
    train, test = adult()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.arff").write_text(arff(train, train))
        Path(folder, "test.arff").write_text(arff(test, train))
        Path(folder, "Timer.java").write_text(TIMER)
        theirs = float(subprocess.check_output(["java", "-cp", WEKA, "Timer.java"], cwd=folder))
        lines = [line.split() for line in j48(folder, "-p", "0").splitlines() if ":" in line]
    expected = np.array([cells[2].partition(":")[2] for cells in lines])

    X, y = train.drop(columns="income"), train["income"]
    ours, model = cpu_timed(lambda: C45Classifier().fit(X, y), repeats=4)  # The first may compile.
    predicted = model.predict(test.drop(columns="income"))
    print(f"| Adult | Build, s | Ratio | Accuracy | Same prediction as J48, of {len(test):,} |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| J48 | {theirs:.2f} | | {(expected == test['income']).mean():.2%} | |")
    print(
        f"| C45Classifier | {ours:.2f} | {theirs / ours:.1f} | {(predicted == test['income']).mean():.2%} "
        f"| {(predicted == expected).sum():,} |"
    )


if __name__ == "__main__":
    main()
