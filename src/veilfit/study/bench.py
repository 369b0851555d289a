"""What `compare` and `audit` share: training on a release, testing the model, and attacking the release."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from veilfit.errors import InputError, VeilfitWarning
from veilfit.leakage.assessment import Assessment, assess, failure
from veilfit.leakage.evidence import Secret, Subject
from veilfit.leakage.people import Panel
from veilfit.leakage.verdicts import Proof
from veilfit.learners.likelihoods.labels import Labels
from veilfit.models.choice import RARE_SHARE, Request
from veilfit.models.inputs import CodedInput
from veilfit.models.model import Model
from veilfit.models.scoring import Scores
from veilfit.models.training import fit_model, train_on_release
from veilfit.releases.forms import RowMap
from veilfit.releases.key import Key
from veilfit.releases.manifest import Manifest
from veilfit.releases.method import Method
from veilfit.releases.registry import create
from veilfit.releases.release import Release, release_dataset
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import Stored
from veilfit.study.fidelity import FidelityCheck
from veilfit.study.real_rows import RealRows, Side
from veilfit.study.retyping import retyped
from veilfit.study.risks import Risks, check_risks
from veilfit.study.summary import Outcome
from veilfit.study.usefulness import Integers, Run, Utility
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import encoded_width
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import open_source
from veilfit.tables.spelling import category_positions, find_name

_BLOCK_CELLS, _FIRST_TARGETS = 2**22, 1_200
_SVM_WORK, _BOOST_WORK, _FEWEST_ROWS = 2_000**2, 3_500_000, 1_400
_BOOST_WORK_IF_UNPROVED = 1_000_000
"""Scores with no guarantee are wide, and are seldom recommended, so a rougher figure will do."""


@dataclass(frozen=True, eq=False)
class Holdout:
    """Typed rows, with their labels, that no release was made from."""

    schema: Schema
    label: Column
    rows: pd.DataFrame
    persons: Integers
    """A number for each row's person, which is the same in every holdout of one table."""
    positive: int | None = None
    """The class whose AUC is measured. None is the mean of all."""

    def utility(self, model: Model, mapping: RowMap | None, key: Key | None = None) -> Utility:
        """Test a model. `key` is the one that `mapping` is from, if that typed the table in its own way."""
        return Utility(model.classifier, (self._run(self.scorer(model, mapping, key)(self.rows)),))

    def scorer(
        self, model: Model, mapping: RowMap | None, key: Key | None
    ) -> Callable[[pd.DataFrame], Scores]:
        """Return a function that scores rows typed as these are."""
        if key is None or mapping is None or model.decoder is not None:
            return partial(self.scores, model, mapping)
        as_key = replace(self, schema=key.schema)
        return lambda rows: as_key.scores(model, mapping, retyped(rows, self.schema, key.schema))

    def _run(self, scores: Scores) -> Run:
        return Run.of(scores, self.label.codes(self.rows), self.persons, self.positive)

    def by_chance(self) -> Run:
        """Score a model that has learnt nothing but the commonest class."""
        labels = self.label.codes(self.rows)
        return self._run(
            np.tile(np.bincount(labels, minlength=len(self.label.classes())) / len(labels), (len(labels), 1))
        )

    def scores(self, model: Model, mapping: RowMap | None, rows: pd.DataFrame) -> Scores:
        """Score typed rows, with a column for each of the label's classes."""
        classes, parts = self.label.categories or (), []
        read_as = model.schema if mapping is None else _encoded_schema(mapping, self.schema)
        if model.decoder is None:
            rows = retyped(rows, self.schema, read_as)
        encoded = mapping is not None or not isinstance(model.input, CodedInput)
        step = max(_BLOCK_CELLS // (encoded_width(read_as) if encoded else len(read_as)), 256)
        for start in range(0, len(rows), step):
            block = rows.iloc[start : start + step].reset_index(drop=True)
            for mapper in (mapping, model.decoder):
                block = block if mapper is None else mapper.apply(block)
            parts.append(model.predictor.scores(model.input.matrix(block)))
        own = np.vstack(parts)
        places = np.array(category_positions(model.label.categories or (), classes))
        scores = np.full((len(rows), len(classes)), 0.0 if model.predictor.probabilistic else own.min() - 1)
        scores[:, places[places >= 0]] = own[:, places >= 0]
        return scores


@dataclass(frozen=True, eq=False)
class Bench:
    """The people on whom releases are tested and attacked."""

    panel: Panel
    test: pd.DataFrame
    """Typed rows, with their labels, that no release was made from."""
    seed: int | None
    members: pd.DataFrame
    """Typed rows that the releases were made from."""
    member_persons: Integers | None = None
    test_persons: Integers | None = None
    declared: Mapping[str, Declared] = field(default_factory=dict)
    positive: int | None = None
    _checks: dict[int | None, FidelityCheck] = field(default_factory=dict)
    """By the most rows that a person counts as."""

    @cached_property
    def holdout(self) -> Holdout:
        persons = np.arange(len(self.test)) if self.test_persons is None else self.test_persons
        return Holdout(self.panel.schema, self.panel.label, self.test, persons, self.positive)

    def utility(self, model: Model, mapping: RowMap | None) -> Utility:
        return self.holdout.utility(model, mapping)

    def scores(self, model: Model, mapping: RowMap | None, rows: pd.DataFrame) -> Scores:
        return self.holdout.scores(model, mapping, rows)

    def beliefs(self, model: Model, values: Scores) -> Scores:
        return self.scores(model, None, self.panel.schema.from_numbers(values))

    @property
    def outcome(self) -> str:
        """The class whose odds and risks are checked."""
        return self.against_real(None).real.outcome

    def against_real(self, rows_each: int | None) -> FidelityCheck:
        """Return the real rows, with each person counting as at most `rows_each` of them."""
        if rows_each not in self._checks:
            panel = self.panel
            real = RealRows(
                Schema((*(panel.schema.columns[place] for place in panel.columns), panel.label)),
                Side.of(self.members, self.member_persons, rows_each),
                Side.of(self.test, self.test_persons, rows_each),
                self.positive,
            )
            self._checks[rows_each] = FidelityCheck(real, Schema((*panel.schema, panel.label)), self.declared)
        return self._checks[rows_each]

    def risks(
        self, model: Model, mapping: RowMap | None, key: Key | None = None, rows_each: int | None = None
    ) -> Risks | None:
        if not model.predictor.probabilistic:
            return None
        learnt_from = model.profile.n_rows if model.profile else len(self.members)
        score = self.holdout.scorer(model, mapping, key)
        return check_risks(self.against_real(rows_each).real, score, max(learnt_from, 1))


def _encoded_schema(mapping: RowMap | None, otherwise: Schema) -> Schema:
    return getattr(getattr(mapping, "encoding", None), "schema", otherwise)


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Keep the enclosed work's warnings for the report. They are about a trial, not about the owner's table."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VeilfitWarning)
        try:
            yield
        finally:
            notes += [str(each.message) for each in caught if issubclass(each.category, VeilfitWarning)]


def sensitive_columns(names: Sequence[str] | str, schema: Schema, label: Column) -> list[str]:
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(find_name(name, [*schema.names, label.name], "--sensitive") for name in given))


def train_on_rows(
    schema: Schema, label: Column, rows: pd.DataFrame, seed: int | None, classifier: str = "auto"
) -> Model:
    """Train on typed rows as `train` would on a table of them."""
    rows = rows[label.codes(rows) >= 0].reset_index(drop=True)
    if len(np.unique(labels := label.codes(rows))) < 2:
        raise InputError(f'The label "{label.name}" has only one class in these rows.')
    with noting([]):
        return fit_model(schema, rows, label, Labels(labels, len(label.classes())), Request(classifier, seed))


def baseline(bench: Bench, rows: pd.DataFrame, notes: list[str]) -> Utility | None:
    """Test a model trained on the private rows themselves."""
    try:
        return bench.utility(train_on_rows(bench.panel.schema, bench.panel.label, rows, bench.seed), None)
    except InputError as error:
        notes.append(f"No model could be trained on the original rows. {error}")
        return None


def majority_accuracy(label: Column, training: pd.DataFrame, test: pd.DataFrame) -> float:
    return float(np.mean(label.codes(test) == np.bincount(label.codes(training)).argmax()))


def examine(
    release: Release,
    mapping: RowMap | None,
    bench: Bench,
    rng: np.random.Generator,
    *,
    claimed: bool,
    n_rows: int,
    hide: Sequence[Secret] = (),
) -> Outcome:
    """Measure a release's use and its leaks.

    `claimed` says that its guarantee is only a file's word. `n_rows` is the size of the table that it stands for.
    With `hide`, the attacks aim at fewer people if that settles whether those secrets are kept.
    """
    manifest, panel, notes = release.manifest, bench.panel, []
    form, model, utility = manifest.form, None, None
    dataset = release_dataset(release)
    table = dataset.collect()
    if mapping is None and form.needs_key:
        notes.append("Without the key, new rows cannot be mapped, so its usefulness was not measured.")
    else:
        try:
            with noting(notes):
                model = trained(release, n_rows, bench.seed, notes)
                utility = bench.holdout.utility(model, mapping, release.key)
        except Exception as error:
            model = None
            notes.append(f"No model could be trained on it. {failure(error)}")
    beliefs = partial(bench.beliefs, model) if model and model.predictor.probabilistic else None
    quasi = tuple(manifest.details.get("quasi_identifiers", ()))
    # A vote under noise may have typed a column otherwise than the owner does.
    as_owner = table if form.needs_key else retyped(table, dataset.columns, panel.schema)
    subject = Subject(
        form, as_owner, release, mapping, quasi, partial(_imitate, release, mapping, panel), beliefs
    )
    proof = Proof.from_guarantee(manifest.guarantee, claimed=claimed)
    assessment, rows_each = _screened(subject, panel, proof, rng, hide), _rows_each(manifest)
    fidelity, risks = None, None
    may_leave = not any(assessment.verdicts[secret].word == "exposed" for secret in hide)
    if not form.needs_key:
        flip_rate = form.flip_rate(Stored(manifest.details, MANIFEST))
        # A fit to randomised labels is slow, and wasted on a release that is ruled out.
        fidelity = bench.against_real(rows_each).fidelity(
            table, dataset.columns, release.groups, flip_rate, effects=may_leave or not flip_rate
        )
    if model is not None and may_leave:
        risks = bench.risks(model, mapping, release.key, rows_each)
    return Outcome(
        method=release.method,
        options={name: value for name, value in manifest.options.items() if value not in (None, [])},
        guarantee=release.guarantee,
        statement=release.statement,
        utility=utility,
        assessment=assessment,
        notes=tuple(notes),
        fidelity=fidelity,
        form=form,
        risks=risks,
    )


def _rows_each(manifest: Manifest) -> int | None:
    """Return the most rows that a person counts as in a release, or None if each row counts."""
    details = Stored(manifest.details, MANIFEST)
    if details.has("most_rows_of_a_person"):
        return details.integer("most_rows_of_a_person", low=1)
    return 1 if manifest.guarantee.unit == "person" and not manifest.form.one_row_each else None


def _screened(
    subject: Subject, panel: Panel, proof: Proof | None, rng: np.random.Generator, hide: Sequence[Secret]
) -> Assessment:
    """An exposure or a proof needs few targets. A pass that rests on the attacks alone gets them all."""
    if hide and len(panel.members) > _FIRST_TARGETS:
        first = assess(subject, panel.limited(_FIRST_TARGETS), proof, rng)
        words = {first.verdicts[secret].word for secret in hide}
        if "exposed" in words or words == {"guaranteed"}:
            return first
    return assess(subject, panel, proof, rng)


def trees(label: Column) -> int:
    """Return how many trees boosting grows in a round, or how many machines an SVM needs."""
    n_classes = len(label.categories or ())
    return 1 if n_classes == 2 else n_classes


def trained(release: Release, n_rows: int, seed: int | None, notes: list[str]) -> Model:
    """Train as `train` would on a release of the whole table, unless that would take minutes."""
    manifest = release.manifest
    if manifest.form.named_columns:
        return train_on_release(release, "auto", seed, ())
    rows = release_dataset(release).collect()
    shares = rows[manifest.label.name].value_counts(normalize=True)
    is_rare = 1 - shares.max() <= RARE_SHARE
    stand_in = "auto" if is_rare else "boost"
    usual = Request(form=manifest.form).learner(min(n_rows, 10**6), Schema(()))
    if usual.name == "svm":
        if trees(manifest.label) * manifest.n_rows**2 <= _SVM_WORK:
            return train_on_release(release, "auto", seed, ())
        stand_in = "linear" if is_rare else "boost"
        notes.append(f"Its score is that of {stand_in}. `veilfit train` may tune an SVM, and do better.")
    work = _BOOST_WORK if manifest.guarantee.epsilon else _BOOST_WORK_IF_UNPROVED
    most = max(work // (len(manifest.schema) * trees(manifest.label)), _FEWEST_ROWS)
    if manifest.n_rows > most:
        notes.append(
            f"Its model was trained on {most:,} of its rows, to save time. All of them may do better."
        )
    return train_on_rows(manifest.schema, manifest.label, rows[:most], seed, stand_in)


def method_of(release: Release) -> Method:
    """Return the method as the release says that it was run."""
    options = dict(release.manifest.options)
    # Up to format 2, anonymize recorded an l of 1 as null.
    return create(release.method, options | ({"l": 1} if options.get("l", 1) is None else {}))


def _imitate(release: Release, mapping: RowMap | None, panel: Panel, rows: pd.DataFrame) -> RowMap:
    """Run the release's method on an attacker's rows. Its columns and categories are taken to be known."""
    schema = _encoded_schema(mapping, panel.schema)
    with noting([]):
        dense = Schema(tuple(replace(column, sparse=False, missing=(), decimal=None) for column in schema))
        dataset: Dataset = conform(open_source(rows), dense, panel.label)
        own = method_of(release).protect(
            replace(dataset, schema=dense, label=panel.label), np.random.default_rng(0)
        )
    if own.mapping is None:
        raise InputError("The method has no map that an attacker could imitate.")
    return own.mapping
