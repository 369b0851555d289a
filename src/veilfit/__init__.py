"""Train a classifier on data you may not see, and know what leaks.

The names in ``__all__`` are the public interface. They load on first use, so that the command line
starts without importing a numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilfit.classifiers.ball import EnclosingBall as EnclosingBall
    from veilfit.classifiers.c45 import C45Classifier as C45Classifier
    from veilfit.classifiers.cpppca import CPPPCAClassifier as CPPPCAClassifier
    from veilfit.classifiers.fuzzy_ball import FuzzyBallClassifier as FuzzyBallClassifier
    from veilfit.classifiers.group_selection import CountKFold as CountKFold
    from veilfit.classifiers.group_selection import count_score as count_score
    from veilfit.classifiers.group_selection import count_target as count_target
    from veilfit.classifiers.pca import CorrelationPCA as CorrelationPCA
    from veilfit.classifiers.perceptron import HyperballPerceptron as HyperballPerceptron
    from veilfit.classifiers.proportion import ProportionClassifier as ProportionClassifier
    from veilfit.classifiers.svc import TunedSVC as TunedSVC
    from veilfit.errors import InputError as InputError
    from veilfit.errors import VeilfitWarning as VeilfitWarning
    from veilfit.jobs.audit import audit as audit
    from veilfit.jobs.check import check as check
    from veilfit.jobs.compare import compare as compare
    from veilfit.jobs.loading import load as load
    from veilfit.jobs.model import Model as Model
    from veilfit.jobs.protect import protect as protect
    from veilfit.jobs.train import train as train
    from veilfit.releases.key import Key as Key
    from veilfit.releases.release import Release as Release
    from veilfit.report.report import Report as Report
    from veilfit.tables.encoder import TableEncoder as TableEncoder
    from veilfit.tables.reading import read_table as read_table

_HOMES = {
    "C45Classifier": "classifiers.c45",
    "CPPPCAClassifier": "classifiers.cpppca",
    "CorrelationPCA": "classifiers.pca",
    "CountKFold": "classifiers.group_selection",
    "EnclosingBall": "classifiers.ball",
    "FuzzyBallClassifier": "classifiers.fuzzy_ball",
    "HyperballPerceptron": "classifiers.perceptron",
    "InputError": "errors",
    "Key": "releases.key",
    "Model": "jobs.model",
    "ProportionClassifier": "classifiers.proportion",
    "Release": "releases.release",
    "Report": "report.report",
    "TableEncoder": "tables.encoder",
    "TunedSVC": "classifiers.svc",
    "VeilfitWarning": "errors",
    "audit": "jobs.audit",
    "check": "jobs.check",
    "compare": "jobs.compare",
    "count_score": "classifiers.group_selection",
    "count_target": "classifiers.group_selection",
    "load": "jobs.loading",
    "protect": "jobs.protect",
    "read_table": "tables.reading",
    "train": "jobs.train",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'veilfit' has no attribute {name!r}")
    return getattr(import_module(f"veilfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
