"""Train a classifier on data you may not see, and know what leaks.

The names in ``__all__`` are the public interface. They load on first use, so that the command line
starts without importing a numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilfit.errors import InputError as InputError
    from veilfit.errors import VeilfitWarning as VeilfitWarning

_HOMES = {
    "C45Classifier": "classifiers.c45",
    "CPPPCAClassifier": "classifiers.cpppca",
    "CorrelationPCA": "classifiers.pca",
    "CountKFold": "classifiers.group_selection",
    "count_score": "classifiers.group_selection",
    "count_target": "classifiers.group_selection",
    "EnclosingBall": "classifiers.ball",
    "FuzzyBallClassifier": "classifiers.fuzzy_ball",
    "HyperballPerceptron": "classifiers.perceptron",
    "InputError": "errors",
    "ProportionClassifier": "classifiers.proportion",
    "TableEncoder": "tables.encoder",
    "TunedSVC": "classifiers.svc",
    "VeilfitWarning": "errors",
    "audit": "jobs.audit",
    "check": "jobs.check",
    "compare": "jobs.compare",
    "load": "jobs.loading",
    "train": "jobs.train",
    "protect": "jobs.protect",
    "read_table": "tables.reading",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'veilfit' has no attribute {name!r}")
    return getattr(import_module(f"veilfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
