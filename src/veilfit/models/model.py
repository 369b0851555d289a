"""A trained model, and its file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, one_or_more, warn
from veilfit.learners.predictor import Predictor
from veilfit.models.classifiers import STORED
from veilfit.models.decision import Decision, find_class, warn_of_unpredicted
from veilfit.models.ids import copied_column
from veilfit.models.inputs import CodedInput, Input, read_input
from veilfit.models.profile import Profile
from veilfit.privacy.guarantee import Guarantee, GuaranteeKind, Unit
from veilfit.releases.forms import ROWS, Decoder, RowMap
from veilfit.releases.key import Key, for_label, narrowed, open_key
from veilfit.releases.registry import METHODS
from veilfit.storage.archive import write_archive
from veilfit.storage.atomic import PathName
from veilfit.storage.columns import column_state, read_column, read_columns, schema_state
from veilfit.storage.outputs import Output, writing
from veilfit.storage.state import Stored
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source, open_labelled, open_source
from veilfit.tables.spelling import find_name, name_positions

# What only other verbs need is imported where it is used, so that `predict` starts quickly.
if TYPE_CHECKING:
    from veilfit.models.explaining.explanation import Explanation
    from veilfit.models.results import Evaluation

T = TypeVar("T")
Scores = NDArray[np.float64]

_ONNX = ".onnx"
_WRONG_KEY = "This key does not belong to the release that the model was trained on. Pass that release's key."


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
        _require_probabilities(self, "predict_proba")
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
            raise InputError(_WRONG_KEY)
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


def _require_probabilities(model: Model, purpose: str) -> None:
    if not model.predictor.probabilistic:
        remedy = (
            "Train it again." if model.classifier == "svm" else "Train another classifier, such as boost."
        )
        raise InputError(
            f"This {model.classifier} model gives no probabilities, which {purpose} needs. {remedy}"
        )


def decide(model: Model, positive: Any, threshold: Any) -> Decision:
    decision = Decision.of(model.label.categories or (), positive, threshold)
    if decision.positive is not None:
        _require_probabilities(model, "--threshold")
    return decision


def _all(scores: Scores, frame: pd.DataFrame) -> Scores:
    return scores


def _score(
    model: Model, mapping: RowMap | None, use: Callable[[Scores, pd.DataFrame], T], frame: pd.DataFrame
) -> T:
    rows = frame
    for step in (mapping, model.decoder):
        rows = rows if step is None else step.apply(rows)
    return use(model.predictor.scores(model.input.matrix(rows)), frame)


def scored(
    model: Model,
    source: Source,
    key: Key | PathName | None,
    use: Callable[[Scores, pd.DataFrame], T],
    label: Column | None = None,
    extra: Mapping[str, str] | None = None,
) -> Iterator[T]:
    """Yield `use` of each batch's scores and rows. `extra` maps names in those rows to columns to add as text."""
    key = None if key is None else open_key(key)
    schema, mapping = _route(model, source, key)
    if key is not None and mapping is not None:
        source = narrowed(key, source, labelled=label is not None)
    dataset = conform(source, schema, label)
    if extra:
        columns = Schema((*dataset.schema, *(Column(name, "category") for name in extra)))
        dataset = replace(dataset, schema=columns, names_in_source={**dataset.names_in_source, **extra})
    return dataset.map(partial(_score, model, mapping, use), "Predicting")


def batch_scores(
    model: Model, source: Source, key: Key | PathName | None, group_by: Any, counts: Any, encoding: str | None
) -> Iterable[Scores]:
    if group_by is None and counts is None:
        return scored(model, source, key, _all)
    from veilfit.models.known_counts import KnownCounts

    _require_probabilities(model, "--counts")
    known = KnownCounts(source, model.label, group_by, counts, encoding)
    return [known.adjust(np.concatenate(list(scored(model, source, key, _all))))]


def predictions(
    model: Model, decision: Decision, batches: Iterable[Scores]
) -> Iterator[tuple[NDArray[np.int64], Scores]]:
    """Yield each batch's predicted classes, as places in `classes`, and its scores."""
    predicted = np.zeros(len(model.classes), dtype=np.int64)
    for scores in batches:
        codes = decision.codes(scores)
        predicted += np.bincount(codes, minlength=len(predicted))
        yield codes, scores
    warn_of_unpredicted(model.label.categories or (), predicted, model.predictor.probabilistic)


def evaluated(
    model: Model,
    source: Source,
    key: Key | PathName | None,
    label: str | None,
    positive: Any,
    threshold: float | None,
    by: Sequence[str] | str,
) -> "Evaluation":
    from veilfit.models.evaluation import Tally, find_label

    decision = Decision() if threshold is None else decide(model, positive, threshold)
    focus = None if positive is None else find_class(model.label.categories or (), positive)
    key = None if key is None else open_key(key)
    column = find_label(source, model.label, label, [*model.schema.names, *(key.schema.names if key else ())])
    names = [find_name(name, source.names, "--by") for name in one_or_more(by)]
    # A subgroup's column may be an attribute too, so its text travels under a name that no table has.
    aliases = {name: f"\0{name}" for name in names}
    tally_of = partial(Tally.of, column, decision=decision, by=aliases)
    extra = {alias: name for name, alias in aliases.items()}
    tally = reduce(Tally.merge, scored(model, source, key, tally_of, column, extra))
    found = tally.evaluation(column, probabilistic=model.predictor.probabilistic)
    classes, confusion = column.categories or (), tally.whole.confusion
    warn_of_unpredicted(
        classes, confusion.sum(axis=0), model.predictor.probabilistic, confusion[:-1].sum(axis=1)
    )
    found = found if focus is None else replace(found, _positive=classes[focus])
    if fault := found.miscalibration():
        warn(fault)
    return found


def _route(model: Model, source: Source, given: Key | PathName | None) -> tuple[Schema, RowMap | None]:
    """Return the columns by which to read the rows, and the map from those to the model's."""
    if given is None and model.decoder is None and _has_columns(source, model.schema):
        return model.schema, None  # The method, which is slow to load, has no say then.
    form = METHODS[model.method].load().form if model.method else ROWS
    if given is None:
        if not form.named_columns and not _has_columns(source, model.schema):
            raise InputError(
                f"This model was trained on a {model.method} release, whose columns the rows do not have. "
                "Pass the release's --key, or rows that `veilfit transform` has mapped."
            )
        if form.decoder:
            warn(
                "With no --key, the rows are taken to be generalised already, as `veilfit transform` leaves them."
            )
        return model.schema, None
    key = for_label(open_key(given), model.label)
    belongs = model.release_id is None or (key.release_id, key.method) == (model.release_id, model.method)
    if belongs and key.mapping is not None and _gives(key.mapping.schema, model.schema):
        if model.release_id is None:
            warn(
                "This model was trained on a plain table, so there is no telling whether the key belongs to it."
            )
        if (
            not form.named_columns
            and source.named
            and not _has_columns(source, key.schema)
            and _has_columns(source, model.schema)
        ):
            return model.schema, None
        return key.schema, key.mapping
    if belongs and not form.needs_key and set(model.schema.names) <= set(key.schema.names):
        return model.schema, None
    raise InputError(_WRONG_KEY)


def _has_columns(source: Source, schema: Schema) -> bool:
    return (
        -1 not in name_positions(schema.names, source.names)
        if source.named
        else len(source.names) == len(schema)
    )


def _gives(mapped: Schema, wanted: Schema) -> bool:
    kinds = {column.name: column.is_category for column in mapped}
    return all(kinds.get(column.name) == column.is_category for column in wanted)
