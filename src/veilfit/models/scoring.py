"""Running a model over a table, in batches, and through the release's key where it needs one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, one_or_more, warn
from veilfit.models.decision import Decision, find_class, warn_of_unpredicted
from veilfit.releases.forms import ROWS, RowMap
from veilfit.releases.key import Key, for_label, narrowed, open_key
from veilfit.releases.registry import METHODS
from veilfit.storage.atomic import PathName
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name, name_positions

# What only other verbs need is imported where it is used, so that `predict` starts quickly.
if TYPE_CHECKING:
    from veilfit.models.model import Model
    from veilfit.models.results import Evaluation

T = TypeVar("T")
Scores = NDArray[np.float64]

WRONG_KEY = "This key does not belong to the release that the model was trained on. Pass that release's key."


def require_probabilities(model: "Model", purpose: str) -> None:
    if not model.predictor.probabilistic:
        remedy = (
            "Train it again." if model.classifier == "svm" else "Train another classifier, such as boost."
        )
        raise InputError(
            f"This {model.classifier} model gives no probabilities, which {purpose} needs. {remedy}"
        )


def decide(model: "Model", positive: Any, threshold: Any) -> Decision:
    decision = Decision.of(model.label.categories or (), positive, threshold)
    if decision.positive is not None:
        require_probabilities(model, "--threshold")
    return decision


def _all(scores: Scores, frame: pd.DataFrame) -> Scores:
    return scores


def _score(
    model: "Model", mapping: RowMap | None, use: Callable[[Scores, pd.DataFrame], T], frame: pd.DataFrame
) -> T:
    rows = frame
    for step in (mapping, model.decoder):
        rows = rows if step is None else step.apply(rows)
    return use(model.predictor.scores(model.input.matrix(rows)), frame)


def scored(
    model: "Model",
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
    model: "Model",
    source: Source,
    key: Key | PathName | None,
    group_by: Any,
    counts: Any,
    encoding: str | None,
) -> Iterable[Scores]:
    if group_by is None and counts is None:
        return scored(model, source, key, _all)
    from veilfit.models.known_counts import KnownCounts

    require_probabilities(model, "--counts")
    known = KnownCounts(source, model.label, group_by, counts, encoding)
    return [known.adjust(np.concatenate(list(scored(model, source, key, _all))))]


def predictions(
    model: "Model", decision: Decision, batches: Iterable[Scores]
) -> Iterator[tuple[NDArray[np.int64], Scores]]:
    """Yield each batch's predicted classes, as places in `classes`, and its scores."""
    predicted = np.zeros(len(model.classes), dtype=np.int64)
    for scores in batches:
        codes = decision.codes(scores)
        predicted += np.bincount(codes, minlength=len(predicted))
        yield codes, scores
    warn_of_unpredicted(model.label.categories or (), predicted, model.predictor.probabilistic)


def evaluated(
    model: "Model",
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


def _route(model: "Model", source: Source, given: Key | PathName | None) -> tuple[Schema, RowMap | None]:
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
    raise InputError(WRONG_KEY)


def _has_columns(source: Source, schema: Schema) -> bool:
    return (
        -1 not in name_positions(schema.names, source.names)
        if source.named
        else len(source.names) == len(schema)
    )


def _gives(mapped: Schema, wanted: Schema) -> bool:
    kinds = {column.name: column.is_category for column in mapped}
    return all(kinds.get(column.name) == column.is_category for column in wanted)
