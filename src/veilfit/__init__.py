"""Train a classifier on data you may not see, and know what leaks.

The names in ``__all__`` are the public interface. They load on first use, so that the command line
starts without importing a numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from veilfit.machine import find_cache_folders

if TYPE_CHECKING:
    from veilfit.errors import InputError as InputError
    from veilfit.errors import VeilfitWarning as VeilfitWarning
    from veilfit.jobs.audit import audit as audit
    from veilfit.jobs.budget import budget as budget
    from veilfit.jobs.check import check as check
    from veilfit.jobs.compare import compare as compare
    from veilfit.jobs.estimator import PrivateClassifier as PrivateClassifier
    from veilfit.jobs.loading import load as load
    from veilfit.jobs.protect import protect as protect
    from veilfit.jobs.schema import schema as schema
    from veilfit.jobs.split import split as split
    from veilfit.jobs.train import train as train
    from veilfit.learners.c45.estimator import C45Classifier as C45Classifier
    from veilfit.learners.counts.estimator import ProportionClassifier as ProportionClassifier
    from veilfit.learners.counts.selection import CountKFold as CountKFold
    from veilfit.learners.counts.selection import count_score as count_score
    from veilfit.learners.counts.selection import count_target as count_target
    from veilfit.learners.kernel.ball.estimator import EnclosingBall as EnclosingBall
    from veilfit.learners.kernel.ball.fuzzy_ball import FuzzyBallClassifier as FuzzyBallClassifier
    from veilfit.learners.kernel.ball.perceptron import HyperballPerceptron as HyperballPerceptron
    from veilfit.learners.kernel.svm.estimator import TunedSVC as TunedSVC
    from veilfit.learners.pca.cpppca import CPPPCAClassifier as CPPPCAClassifier
    from veilfit.learners.pca.estimator import CorrelationPCA as CorrelationPCA
    from veilfit.models.model import Model as Model
    from veilfit.releases.key import Key as Key
    from veilfit.releases.release import Release as Release
    from veilfit.report.report import Report as Report
    from veilfit.tables.features.encoder import TableEncoder as TableEncoder
    from veilfit.tables.reading import read_table as read_table

_HOMES = {
    "C45Classifier": "learners.c45.estimator",
    "CPPPCAClassifier": "learners.pca.cpppca",
    "CorrelationPCA": "learners.pca.estimator",
    "CountKFold": "learners.counts.selection",
    "EnclosingBall": "learners.kernel.ball.estimator",
    "FuzzyBallClassifier": "learners.kernel.ball.fuzzy_ball",
    "HyperballPerceptron": "learners.kernel.ball.perceptron",
    "InputError": "errors",
    "Key": "releases.key",
    "Model": "models.model",
    "PrivateClassifier": "jobs.estimator",
    "ProportionClassifier": "learners.counts.estimator",
    "Release": "releases.release",
    "Report": "report.report",
    "TableEncoder": "tables.features.encoder",
    "TunedSVC": "learners.kernel.svm.estimator",
    "VeilfitWarning": "errors",
    "audit": "jobs.audit",
    "budget": "jobs.budget",
    "check": "jobs.check",
    "compare": "jobs.compare",
    "count_score": "learners.counts.selection",
    "count_target": "learners.counts.selection",
    "load": "jobs.loading",
    "protect": "jobs.protect",
    "read_table": "tables.reading",
    "schema": "jobs.schema",
    "split": "jobs.split",
    "train": "jobs.train",
}

__all__ = sorted(_HOMES)

find_cache_folders()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'veilfit' has no attribute {name!r}")
    return getattr(import_module(f"veilfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
