"""A model that is trained under differential privacy, so that its whole file may leave."""

from dataclasses import replace

import numpy as np

from veilfit.errors import InputError, counted, listing, warn
from veilfit.models.classifiers import check_name
from veilfit.models.inputs import CodedInput
from veilfit.models.model import Model
from veilfit.models.profile import Marginal, Profile
from veilfit.privacy.guarantee import Guarantee, Unit, differential_privacy
from veilfit.privacy.reading import open_private
from veilfit.privacy.table import PrivateTable
from veilfit.releases.method import check_option
from veilfit.synthesis.learner.fitting import strength
from veilfit.synthesis.learner.training import Learned, learn, learn_logistic
from veilfit.tables.label import public_label
from veilfit.tables.source import Source

_MOST_ATTRIBUTES = 100_000
_THIN, _HOPELESS = 6.0, 1.0
"""The strength, for each root of an attribute, below which accuracy falls clearly, and below which little is left."""
_FEW_ROWS = 5.0
"""The strength below which a class is learnt poorly."""
_TERMS = "That covers the whole model, with its categories and knots."


def promise(classifier: str, epsilon: float, delta: float | None, unit: Unit) -> Guarantee:
    """Check the options, and return the guarantee that training with them gives."""
    if classifier not in ("auto", "private", "logistic"):
        check_name(classifier)
        raise InputError(
            f"{classifier} has no private form. With --epsilon, leave out --classifier for the most accurate model, "
            f"or use --classifier logistic. Or train it on a release from `veilfit protect --method synthetic`."
        )
    delta = 1e-6 if delta is None else delta
    check_option("epsilon", epsilon, 0.001, 1000)
    check_option("delta", delta, 1e-12, 0.01)
    return differential_privacy(epsilon, delta, unit, _TERMS)


def train_privately(
    source: Source, label: str | None, guarantee: Guarantee, classifier: str = "auto", seed: int | None = None
) -> Model:
    """`source` must have been opened with `strict=True`. The seed picks the kernel's features, and never the noise."""
    table = open_private(source, label, guarantee, _MOST_ATTRIBUTES)
    learned = learn_logistic(table) if classifier == "logistic" else learn(table, np.random.default_rng(seed))
    _warn_of_size(table, learned)
    return Model(
        learned.schema,
        public_label(learned.classes.column),
        None,
        CodedInput(learned.schema),
        learned.predictor,
        profile=_profile(learned),
        guarantee=guarantee.kind,
        statement=guarantee.statement_of("model"),
        claim=replace(guarantee, terms=""),
        account=table.details(),
    )


def _profile(learned: Learned) -> Profile:
    """Describe each column by the noisy answers. A sparse column's values are taken to be 0 or 1."""
    known = {name: Marginal.of([0, 1], [1 - share, share]) for name, share in learned.sparse_shares.items()}
    known |= {
        each.column.name: Marginal.of([*each.knots, np.nan], each.shares) for each in learned.attributes
    }
    blank, zero = Marginal.of([np.nan]), Marginal.of([0])
    marginals = [known.get(column.name, zero if column.sparse else blank) for column in learned.schema]
    return Profile(marginals, learned.classes.shares, max(round(learned.classes.n_rows), 1))


def _warn_of_size(table: PrivateTable, learned: Learned) -> None:
    """Say what to expect of a table that is small for epsilon. It all rests on noisy counts."""
    classes, epsilon = learned.classes, f"epsilon {table.guarantee.epsilon:g}"
    used = [each.column.name for each in learned.attributes]
    signal = strength(classes, table.rho) / np.sqrt(max(len(used), 1))
    cases = round(classes.n_rows - classes.counts.max(), -1)
    size = f"About {cases:,.0f} {'people' if table.guarantee.unit == 'person' else 'rows'} outside the largest class"
    remedy = "More rows, fewer columns, bounds in --schema or a larger --epsilon would help."
    if signal < _THIN:
        expect = (
            "little or no better than the classes' shares"
            if signal < _HOPELESS
            else "less accurate than on the table itself, by some hundredths of AUC that vary from run to run"
        )
        few = f"{size} are few for {counted(len(used), 'attribute')} at {epsilon}."
        warn(f"{few} Expect the model to be {expect}. {remedy}")
    elif rare := [
        n for n, c in zip(classes.levels.names, classes.counts, strict=True) if c * table.rho**0.5 < _FEW_ROWS
    ]:
        warn(f"At {epsilon}, too few rows have these classes to learn them well: {listing(rare)}. {remedy}")
    if not learned.sparse_shares and len(used) < len(table.schema):
        warn(f"The table is too wide for {epsilon}, so the model rests on {listing(used)} only. {remedy}")
    if lost := [each.column.name for each in learned.attributes if each.shares.max() == 1]:
        warn(
            f"These columns are constant, or too few rows have another value for it to be found privately: "
            f"{listing(lost)}. If they do vary, declare their categories or bounds in --schema."
        )
