"""The gate for identifiers, decided by the header and by noisy counts, so that a refusal shows no one's row.

The counts are those of `veilfit.tables.identifiers.evidence`, each with its stated sensitivity. They use a unit's
first row alone. Each row of a large table is sampled by a draw of its own, so the bounds hold for every draw.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from veilfit import progress
from veilfit.privacy import units
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.rows import people_of
from veilfit.tables.dataset import Dataset
from veilfit.tables.identifiers.evidence import DISTINCT, SHAPED, Rows, missing_words, sample_size
from veilfit.tables.identifiers.findings import UnsafeColumnsError
from veilfit.tables.identifiers.gate import unscreened
from veilfit.tables.identifiers.header import read_header
from veilfit.tables.identifiers.rules import Count, Question, Suspect, judge, may_have_many_values

_PURPOSE = "identifiers"
_SHAPES, _VALUES, _SUSPECTS = 0.002, 0.002, 0.008
"""Shares of rho. The last is spent only if the first two leave a column in doubt."""
_MARGIN = 4.5
"""In standard deviations. Noise alone passes it 3 times in a million."""
_UNIT = 720
"""What a sensitivity of 1 becomes in integers."""


def refuse_identifiers(dataset: Dataset, size: Noisy, accountant: Accountant) -> None:
    """Refuse a table that has identifiers. `size` is its noisy number of units."""
    source = dataset.source
    if not (names := unscreened(source, dataset.label and dataset.label.name)):
        return
    rows = _sample(dataset, names, sample_size(len(names)) / max(size.values[0], 1))
    is_text = {name: dataset.schema[name].is_category for name in names}
    asked = [(name, DISTINCT) for name in names if may_have_many_values(dataset.schema[name])]
    distinct = dict(zip(asked, _measure(rows, accountant, _VALUES, asked), strict=True))
    suspects = [
        Suspect(name, read_header(name), is_text[name], distinct.get((name, DISTINCT), Count()), shapes)
        for name, shapes in zip(names, _poll(rows, accountant), strict=True)
    ]
    measure = partial(_measure, rows, accountant, _SUSPECTS)
    if findings := judge(suspects, measure, has_person=source.person is not None):
        raise UnsafeColumnsError(findings)


def _sample(dataset: Dataset, names: Sequence[str], rate: float) -> Rows:
    source, rng, held, start = dataset.source, np.random.default_rng(), [], 0
    first = None if source.person is None else units.ranks(people_of(source)) == 0
    batches = source.runner(partial(Rows.of, missing=missing_words(source, names)), source.parts)
    for rows in progress.track(batches, "Looking for identifiers"):
        kept = rng.random(len(rows.keys)) < rate
        held.append(rows.take(kept if first is None else kept & first[start : (start := start + len(kept))]))
    return Rows.joined(held)


def _poll(rows: Rows, accountant: Accountant) -> list[list[int]]:
    """Return the telling shapes that each column surely has. A row's votes are scaled to an L2 norm of 1."""
    each = np.sqrt(_UNIT**2 // np.isin(rows.shapes, list(SHAPED)).sum(axis=1).clip(1)).astype(np.int64)
    exact = np.column_stack([each @ (rows.shapes == shape) for shape in SHAPED])
    votes = accountant.gaussian(_PURPOSE, exact, _UNIT**2, _SHAPES * accountant.rho)
    return [np.compress(own > _MARGIN * votes.deviation, list(SHAPED)).tolist() for own in votes.values]


def _measure(rows: Rows, accountant: Accountant, share: float, questions: Sequence[Question]) -> list[Count]:
    """Answer some questions together. Each count is scaled so that a row moves it by `_UNIT` at most."""
    if not questions:
        return []
    scales = np.array([_UNIT // statistic.sensitivity for _, statistic in questions])
    exact = np.array([statistic.count(rows, rows.names.index(name)) for name, statistic in questions])
    noisy = accountant.gaussian(_PURPOSE, exact * scales, len(questions) * _UNIT**2, share * accountant.rho)
    return list(map(Count, noisy.values / scales, _MARGIN * noisy.deviation / scales))
