"""How a released row relates to a person's. Whatever differs by that is asked of the form."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

import pandas as pd

from veilfit.arrays import Floats
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.releases.methods.anonymize.cell_decoder import CellDecoder
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import State, Stored
from veilfit.tables.schema import Schema

if TYPE_CHECKING:
    from veilfit.learners.likelihoods.labels import Labels
    from veilfit.releases.release import Release

Attacks = Literal["invert scores", "read cells", "read labels", "find copies", "find copies among scores"]
"""The families of attacks that `leakage` can run."""


class RowMap(Protocol):
    """A fitted function from typed rows to other typed rows, applied row by row."""

    @property
    def schema(self) -> Schema:
        """The columns that `apply` gives."""

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Map a batch. It may run on other machines, so it is pure."""

    def to_state(self) -> State: ...


class Decoder(RowMap, Protocol):
    """On the analyst's side, a map from released columns that a classifier cannot use to ones that it can."""

    @property
    def released(self) -> Schema:
        """The columns that `apply` takes, as a model must read them."""

    @property
    def original(self) -> Schema:
        """The released columns, in the types that the table had them in."""

    def from_original(self, values: Floats) -> Floats:
        """Decode rows of exact values. Both sides are in the form of `Schema.numbers`."""

    def to_original(self, decoded: Floats) -> Floats:
        """Return, for each decoded row, exact values that it may stand for."""

    def matrix(self, frame: pd.DataFrame) -> Any:
        """Return the result of `apply` in the form of `Features.values`."""

    @classmethod
    def fit(cls, table: pd.DataFrame, schema: Schema, details: Stored) -> "Decoder":
        """Fit to the released rows and the manifest's details."""

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema) -> "Decoder":
        """Rebuild from a model file. `schema` is the released attributes."""


@dataclass(frozen=True)
class Form:
    attacks: Attacks
    contents: str
    """What the release holds, in a sentence."""
    unsupported: tuple[str, ...] = ()
    """The analyses that it cannot support."""
    caveats: tuple[str, ...] = ()
    """What the user of a model that was trained on it must know."""
    no_intervals: str | None = None
    """Why a fit to its rows can give no honest intervals."""
    one_row_each: bool = True
    """Whether each private row gives one released row. Otherwise the released rows are new."""
    named_columns: bool = True
    """Whether the release has the original columns' names. Otherwise it has scores, on a common scale."""
    decoder: type[Decoder] | None = None
    classifier: str = "boost"
    """What `auto` prefers, where the number of rows allows it."""
    randomised_labels: bool = False
    """Whether each label was changed with the chance that the manifest's details give as `flip_rate`."""

    @property
    def needs_key(self) -> bool:
        """Whether new rows must go through the key's map before a model can use them."""
        return not self.named_columns or self.decoder is not None

    def known_labels(self, release: "Release", rows: pd.DataFrame) -> "Labels | GroupCounts":
        """Return what a release of this form says of its rows' labels."""
        from veilfit.learners.likelihoods.labels import Labels  # Prediction does without the fitters.

        manifest, classes = release.manifest, list(release.manifest.label.categories or ())
        details = Stored(manifest.details, MANIFEST)
        if release.groups is not None:
            noise = details.number("noise_scale", low=0) if details.has("noise_scale") else 0.0
            return GroupCounts(
                rows[manifest.group_column], release.groups.set_axis(classes, axis=1), noise_sd=noise
            )
        flipped = self.flip_rate(details)
        # A row with no label was given a class at random.
        unlabelled = details.number("unlabelled_share", 0, 1) if details.has("unlabelled_share") else 0
        labels = Labels(
            manifest.label.codes(rows), len(classes), flipped + unlabelled * (1 - 1 / len(classes) - flipped)
        )
        details.require(labels.signal > 0, "at its flip rate, the labels would say nothing")
        return labels

    def flip_rate(self, details: Stored) -> float:
        """Return the chance that a row's label was changed."""
        return details.number("flip_rate", 0, 1) if self.randomised_labels else 0.0


SCORES = Form(
    "invert scores",
    "One row for each real row, with scores in place of the attributes.",
    ("Statements about an original column, such as its mean or its effect on the label.",),
    ("Its columns are scores, which only the release's key ties to the original columns.",),
    named_columns=False,
    classifier="svm",
)
"""An affine function of each encoded row. Its axes mean nothing, which suits the SVM better than trees."""
CELLS = Form(
    "read cells",
    "One row for each real row, with ranges and sets in place of exact values.",
    ("Means and exact values of the generalised columns, or effects within one of their ranges or sets.",),
    ("New rows need the release's key.",),
    "generalising the values biases the odds ratios by an unknown amount",
    decoder=CellDecoder,
)
ROWS = Form("read labels", "One row for each real row, with its label disguised.")
RANDOMISED_ROWS = replace(ROWS, randomised_labels=True)
NEW_ROWS = Form(
    "find copies",
    "Invented rows, in the original columns.",
    (
        "Confidence intervals and p-values. They leave out the error of making the rows, so the intervals are too "
        "narrow, and findings look surer than they are. Confirm any finding on the real table.",
        "Counts of cases, rare values, small subgroups and one person's history. The rows are no one's, and "
        "relations among many columns may be missing.",
    ),
    ("Those rows are synthetic, so confirm its effects and risks on real ones.",),
    "the rows are synthetic, and an interval would miss the error of making them",
    one_row_each=False,
)
NEW_SCORES = Form(
    "find copies among scores",
    "Invented rows, with scores in place of the attributes.",
    NEW_ROWS.unsupported + SCORES.unsupported,
    NEW_ROWS.caveats + SCORES.caveats,
    NEW_ROWS.no_intervals,
    one_row_each=False,
    named_columns=False,
    classifier="svm",
)


def with_label(mapping: RowMap, label: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Map a batch's attributes, and keep its label beside them."""
    mapped = mapping.apply(frame)
    return pd.concat([mapped, frame[[label]].set_axis(mapped.index)], axis=1)
