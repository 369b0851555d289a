"""The step that both of the first paper's experiments repeat: protect, train, and score on other rows."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from veilfit import VeilfitWarning, progress, protect, train
from veilfit.papers.results import Result

_EPSILON = 1.0
PRIVATE_PCA = f"pca --epsilon {_EPSILON:g}"
"""The release that stands beside the paper's in each table: new scores, under differential privacy."""
PRIVATE_MODEL = f"train --epsilon {_EPSILON:g}"
"""The model that stands beside both: trained under differential privacy, with no release."""

Metrics = Mapping[str, float]
"""Percentages: "accuracy", and "precision_<class>" and "recall_<class>" for each class."""


@dataclass(frozen=True, eq=False)
class Draw:
    """Training and test rows, and the seed for whatever is done with them."""

    training: pd.DataFrame
    test: pd.DataFrame
    label: str
    seed: int

    def score(self, classifier: str, method: str | None = None, **options: Any) -> Metrics:
        """Train on a release of the training rows, or on the rows themselves, and score on the test rows.

        `options` go to the first step that reads the rows.
        """
        with warnings.catch_warnings(), progress.showing(None):
            # These rows are public, so the warnings about guarantees and unseen categories concern no one.
            warnings.simplefilter("ignore", VeilfitWarning)
            data, key = self.training, None
            if method is not None:
                data = protect(self.training, label=self.label, method=method, seed=self.seed, **options)
                key, options = data.key, {}
            model = train(data, label=self.label, classifier=classifier, seed=self.seed, **options)
            evaluation = model.evaluate(self.test, key)
        metrics = {"accuracy": 100 * evaluation.accuracy}
        for name, result in evaluation.classes.items():
            metrics |= {f"precision_{name}": 100 * result.precision, f"recall_{name}": 100 * result.recall}
        return metrics

    def score_private(self, classifier: str | None) -> Metrics:
        """Score a classifier on `PRIVATE_PCA` or, with none, `PRIVATE_MODEL`.

        The paper names the classes, so they are declared, and a rare one is not lost.
        """
        schema = {"columns": {self.label: {"categories": sorted(set(self.test[self.label]))}}}
        return self.score(classifier or "auto", classifier and "pca", epsilon=_EPSILON, schema=schema)


def summarise(
    experiment: str, dataset: str, method: str, draws: Iterable[Metrics], paper: Metrics | None = None
) -> list[Result]:
    """Return a result for each metric, over the draws."""
    columns = pd.DataFrame(list(draws)).items()
    return [
        Result.of(experiment, dataset, method, metric, values, (paper or {}).get(metric))
        for metric, values in columns
    ]
