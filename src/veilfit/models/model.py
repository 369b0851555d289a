"""A trained model, and its file."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.learners.predictor import Predictor
from veilfit.models.classifiers import STORED
from veilfit.models.ids import copied_column
from veilfit.models.inputs import CodedInput, Input, read_input
from veilfit.models.profile import Profile
from veilfit.models.scoring import (
    WRONG_KEY,
    Scores,
    batch_scores,
    decide,
    evaluated,
    predictions,
    require_probabilities,
)
from veilfit.privacy.guarantee import Guarantee, GuaranteeKind, Unit
from veilfit.releases.forms import Decoder
from veilfit.releases.key import Key, open_key
from veilfit.releases.registry import METHODS
from veilfit.storage.archive import write_archive
from veilfit.storage.atomic import PathName
from veilfit.storage.columns import column_state, read_column, read_columns, schema_state
from veilfit.storage.outputs import Output, writing
from veilfit.storage.state import Stored
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_labelled, open_source

# What only other verbs need is imported where it is used, so that `predict` starts quickly.
if TYPE_CHECKING:
    from veilfit.models.explaining.explanation import Explanation
    from veilfit.models.results import Evaluation

_ONNX = ".onnx"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier with all that it needs to read new rows. `veilfit.train` makes one.

    Every method that takes `rows` takes anything that `read_table` does, and its options as keywords. Columns
    are matched by name. `key` is the release's key or its path; it is needed when the model was trained on
    columns other than the original ones.

    Attributes
    ----------
    classes : ndarray
    classifier : str
    embeds_rows : bool
        Whether the model holds training rows, as `svm` and `ball` do. Guard it as you would those rows.
    guarantee, statement : str
        The kind of privacy guarantee, or "none"; and what that means, in plain words. A model trained on a
        release has the release's.
    notes : tuple of str
        What training found out about the model's quality. They are not saved.
    """

    schema: Schema
    label: Column
    decoder: Decoder | None
    input: Input
    predictor: Predictor
    method: str | None = None
    release_id: str | None = None
    notes: tuple[str, ...] = ()
    profile: Profile | None = None
    guarantee: str = "none"
    statement: str = ""
    claim: Guarantee | None = None
    """The epsilon, delta and unit of a model that was trained with an epsilon."""
    account: Mapping[str, Any] | None = None
    """And what its budget was spent on."""
    sites: tuple[str, ...] = ()
    """For a model of pooled releases, the method of each."""

    def __repr__(self) -> str:
        return f"<veilfit {self.classifier} model of {len(self.schema):,} columns and {len(self.classes):,} classes>"

    @property
    def classes(self) -> NDArray[Any]:
        return self.label.classes()

    @property
    def classifier(self) -> str:
        return self.predictor.kind

    @property
    def embeds_rows(self) -> bool:
        return self.predictor.embeds_rows

    def predict(
        self,
        rows: Any,
        key: Key | PathName | None = None,
        *,
        id: str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        group_by: str | None = None,
        counts: Any = None,
        **reading: Any,
    ) -> Any:
        """Return an array of each row's most likely class.

        Parameters
        ----------
        id : str, optional
            A column of the rows. The result is then a pandas Series, indexed by that column.
        positive, threshold : optional
            Predict the class `positive` wherever its probability is at least `threshold`.
        group_by, counts : optional
            As for `predict_proba`.
        """
        decision = decide(self, positive, threshold)
        ids = None if id is None else copied_column(open_source(rows, **reading).with_blank_rows(), id)
        batches = predictions(self, decision, self._scores(rows, key, group_by, counts, reading))
        found = self.classes[np.concatenate([codes for codes, _ in batches])]
        if ids is None:
            return found
        index = pd.Index(pa.chunked_array(ids.batches).to_pandas(), name=ids.name)
        return pd.Series(found, index, name="prediction")

    def predict_proba(
        self,
        rows: Any,
        key: Key | PathName | None = None,
        *,
        group_by: str | None = None,
        counts: Any = None,
        **reading: Any,
    ) -> Scores:
        """Return each row's probability of each of `classes`.

        With `group_by`, a column of the rows, and `counts`, as for `train`, the probabilities of each group's
        rows add up to its counts.
        """
        require_probabilities(self, "predict_proba")
        return np.concatenate(list(self._scores(rows, key, group_by, counts, reading)))

    def _scores(
        self, rows: Any, key: Any, group_by: Any, counts: Any, reading: dict[str, Any]
    ) -> Iterable[Scores]:
        is_plain = key is None and group_by is None and counts is None and not reading and not self.decoder
        if (
            is_plain
            and isinstance(self.input, CodedInput)
            and (values := self.input.direct.read(rows)) is not None
        ):
            return [self.predictor.scores(values)]
        source = open_source(rows, **reading).with_blank_rows()
        return batch_scores(self, source, key, group_by, counts, reading.get("encoding"))

    def evaluate(
        self,
        rows: Any,
        key: Key | PathName | None = None,
        *,
        label: Any = None,
        by: Sequence[str] | str = (),
        positive: Any = None,
        threshold: float | None = None,
        **reading: Any,
    ) -> "Evaluation":
        """Compare predictions with the rows' labels.

        Parameters
        ----------
        label : str or array, optional
            The true labels, if training did not name their column.
        by : str or list of str, optional
            Columns of the rows. The result's ``by`` repeats the figures for each of their values.
        positive : optional
            The class whose figures are printed first. The default is the rarest.
        threshold : float, optional
            As for `predict`.
        """
        source, name = open_labelled(rows, label, **reading)
        return evaluated(self, source, key, name, positive, threshold, by)

    def explain(self, positive: Any = None) -> "Explanation":
        """Show which columns matter and how, from the model alone.

        Parameters
        ----------
        positive : optional
            The class whose odds are described. The default is the rarest.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from veilfit import train
        >>> model = train(load_iris(as_frame=True).frame, label="target", classifier="c45")
        >>> next(iter(model.explain().importance)).startswith("petal")
        True
        """
        from veilfit.models.explaining.explain import explain

        return explain(self, positive)

    def export(self, path: PathName, key: Key | PathName | None = None, *, force: bool = False) -> None:
        """Write an .onnx file that turns raw columns into the probabilities of `classes`. It needs the extra `onnx`.

        With the `key` of a `pca` release that had an epsilon, the file takes the original columns.
        """
        if Path(path).suffix.lower() != _ONNX:
            raise InputError(f"export writes ONNX, so end the name in {_ONNX}.")
        if find_spec("onnx") is None:
            raise InputError("export needs the onnx package. Install it with: pip install 'veilfit[onnx]'")
        from veilfit.models.exporting.export import to_onnx

        opened = None if key is None else open_key(key)
        if opened and (opened.release_id, opened.method) != (self.release_id, self.method):
            raise InputError(WRONG_KEY)
        contents = to_onnx(self, opened)
        with writing(Output(path, "ONNX file", force)) as (draft,):
            draft.write_bytes(contents)

    def save(self, path: PathName, *, force: bool = False) -> None:
        """Write the model to a file that `veilfit.load` opens."""
        state = {
            "classifier": self.classifier,
            "embeds_training_rows": self.embeds_rows,
            "method": self.method,
            "release_id": self.release_id,
            "label": column_state(self.label),
            "columns": schema_state(self.schema),
            "decoder": self.decoder and self.decoder.to_state(),
            "input": self.input.to_state(),
            "predictor": self.predictor.to_state(),
            "profile": self.profile and self.profile.to_state(),
            "guarantee": self.guarantee,
            "statement": self.statement,
            "claim": self.claim
            and {name: getattr(self.claim, name) for name in ("epsilon", "delta", "unit")},
            "account": self.account,
            "sites": list(self.sites),
        }
        with writing(model_output(path, force)) as (draft,):
            write_archive(draft, "model", state)


def model_output(path: PathName, force: bool, inputs: Collection[Path] = ()) -> Output:
    if Path(path).suffix.lower() == _ONNX:
        raise InputError(
            f"A veilfit model is not ONNX. Name it {Path(path).stem}.veilfit, and convert it with `veilfit export`."
        )
    return Output(path, "model", force, inputs)


def read_model(stored: Stored) -> Model:
    learner = STORED[stored.text("classifier", STORED)]
    schema, label = read_columns(stored), read_column(stored.child("label"))
    classes = label.categories or ()
    stored.require(
        len(classes) >= 2 and label.name not in schema.names, "its label is not a column of classes"
    )
    method = stored.text("method", METHODS) if stored.has("method") else None
    decoder = None
    if method is not None and stored.has("decoder") and (kind := METHODS[method].load().form.decoder):
        decoder = kind.from_state(stored.child("decoder"), schema)
    prepared = read_input(stored.child("input"), decoder.schema if decoder else schema, learner.input)
    predictor = learner.predictor.from_state(stored.child("predictor"), prepared.width, len(classes))
    profile = None
    if stored.has("profile"):
        profile = Profile.from_state(
            stored.child("profile"), decoder.original if decoder else schema, len(classes)
        )
    return Model(
        schema,
        label,
        decoder,
        prepared,
        predictor,
        method,
        stored.text("release_id") if method else None,
        profile=profile,
        guarantee=stored.text("guarantee", get_args(GuaranteeKind)) if stored.has("guarantee") else "none",
        statement=stored.text("statement") if stored.has("statement") else "",
        claim=_read_claim(stored.child("claim")) if stored.has("claim") else None,
        account=stored.child("account").values if stored.has("account") else None,
        sites=tuple(stored.items("sites", str)) if stored.has("sites") else (),
    )


def _read_claim(stored: Stored) -> Guarantee:
    epsilon, delta = stored.number("epsilon", low=0), stored.number("delta", low=0)
    unit: Unit = "person" if stored.text("unit", get_args(Unit)) == "person" else "row"
    return Guarantee("differential privacy", epsilon, delta, unit)
