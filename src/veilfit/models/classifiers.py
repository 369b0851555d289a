"""The classifiers that `train` offers. Each loads on first use, so that a model needs only its own."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from veilfit.errors import InputError, suggestion
from veilfit.learners.predictor import Predictor


@dataclass(frozen=True)
class Learner:
    name: str
    most_rows: int
    """Past this, training would take hours."""
    predictor_path: str = "logits:LogitModel"
    estimator_path: str = ""
    """Both lie within `veilfit.learners`. A classifier with no estimator fits a likelihood."""
    input: str = "coded"
    """The kind of matrix that it takes: coded or scaled."""
    takes_counts: bool = False

    @property
    def predictor(self) -> type[Predictor]:
        return resolve_name(f"veilfit.learners.{self.predictor_path}")

    def create(self, **settings: Any) -> Any:
        """Make the estimator, with those of the settings that it has."""
        estimator = resolve_name(f"veilfit.learners.{self.estimator_path}")()
        return estimator.set_params(**{k: v for k, v in settings.items() if k in estimator.get_params()})


LEARNERS = {
    learner.name: learner
    for learner in (
        Learner("boost", 100_000_000),
        Learner("linear", 2_000_000),
        Learner(
            "proportion",
            20_000_000,
            estimator_path="counts.estimator:ProportionClassifier",
            takes_counts=True,
        ),
        Learner("bp", 20_000_000, "network:NetworkPredictor", "network:NetworkClassifier", "scaled"),
        Learner("c45", 5_000_000, "c45.estimator:C45Predictor", "c45.estimator:C45Classifier"),
        Learner(
            "ball",
            2_000_000,
            "kernel.ball.fuzzy_rule:BallPredictor",
            "kernel.ball.released:CloudClassifier",
            "scaled",
            True,
        ),
        Learner(
            "logistic",
            20_000_000,
            "logistic.predictor:LogisticPredictor",
            "logistic.fitting:LogisticClassifier",
        ),
        Learner(
            "svm", 100_000, "kernel.svm.estimator:SVMPredictor", "kernel.svm.estimator:TunedSVC", "scaled"
        ),
    )
}
STORED = LEARNERS | {"private": Learner("private", 0, "fourier:FourierModel")}
"""What a model's file may hold. `private` is trained on a private table, and never on rows in memory."""


def check_name(name: str) -> None:
    if name == "private":
        raise InputError("The private classifier needs --epsilon, such as --epsilon 1.")
    if name != "auto" and name not in LEARNERS:
        raise InputError(f'There is no classifier "{name}". {suggestion(str(name), ["auto", *LEARNERS])}')
