"""What an experiment measures, and the files that show it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666")
"""Okabe and Ito's, which stay distinct for colour-blind readers."""


@dataclass(frozen=True)
class Result:
    """One entry of ``results.json``, in the paper's units: percentages, and seconds.

    `value` and `sd` are the mean and sample standard deviation over the repeats. `sd` is None for a single
    run, and `paper` is None where the paper prints no figure.

    >>> result = Result.of("meb", "wine", "tight", "g_mean", [90, 92, 94], paper=88.72)
    >>> str(result)
    '92.0 ± 2.0'
    """

    experiment: str
    dataset: str
    method: str
    metric: str
    value: float
    sd: float | None = None
    paper: float | None = None

    @classmethod
    def of(
        cls,
        experiment: str,
        dataset: str,
        method: str,
        metric: str,
        values: Iterable[float],
        paper: float | None = None,
    ) -> "Result":
        """Summarise the values of the repeats."""
        repeats = np.fromiter(values, dtype=float)
        sd = float(repeats.std(ddof=1)) if len(repeats) > 1 else None
        return cls(experiment, dataset, method, metric, float(repeats.mean()), sd, paper)

    def __format__(self, spec: str) -> str:
        spec = spec or ".1f"
        return f"{self.value:{spec}}" + ("" if self.sd is None else f" ± {self.sd:{spec}}")

    def __str__(self) -> str:
        return format(self)


def find(results: Iterable[Result], **fields: str) -> Result:
    """Return the one result whose fields have these values."""
    (found,) = (r for r in results if all(getattr(r, name) == value for name, value in fields.items()))
    return found


def write_results(results: Iterable[Result], path: Path) -> None:
    text = json.dumps([asdict(result) for result in results], indent=1, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table.

    >>> print(markdown_table(["set", "G"], [["wine", 92.0]]))
    | set | G |
    | --- | --- |
    | wine | 92.0 |
    """
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def write_page(path: Path, *blocks: str) -> None:
    """Write headings, paragraphs and tables as one Markdown file."""
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Give an empty figure of so many inches, and save it afterwards. It needs no display."""
    with rc_context(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 11,
            "font.size": 10,
            "legend.frameon": False,
        }
    ):
        drawing = Figure(figsize=(width, height), layout="constrained")
        yield drawing
        drawing.savefig(path, dpi=110)
