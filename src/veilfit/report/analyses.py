"""Which analyses a release cannot support, from its form and its measured fidelity."""

from veilfit.releases.forms import NEW_ROWS
from veilfit.report.misstatements import misstated_kinds
from veilfit.report.wording import percent, some
from veilfit.study.fidelity import TOLERANCE, Fidelity
from veilfit.study.histograms import Bar
from veilfit.study.summary import EXTERNAL, Outcome, Summary

_RELATIVE_TOLERANCE, _RARE_FAULT = 0.2, 0.01
"""A class's share is off by a fifth of itself; and faulty rows are worth a remark from one in a hundred."""


def unsupported(outcome: Outcome, summary: Summary) -> list[str]:
    form = outcome.form
    sentences = list(form.unsupported if form else ())
    if outcome.method == EXTERNAL:
        sentences.append(f"If its rows are synthetic: {NEW_ROWS.unsupported[0]}")
    if form and outcome.guarantee == "label differential privacy":
        sentences.append(
            "Rates of the label that take it as it stands. It is noisy, and `veilfit train` allows for that."
        )
    if form and summary.person is not None:
        sentences.append(
            "Following a person from row to row, since the release does not say whose row each is."
        )
    if kinds := misstated_kinds(outcome):
        sentences.append(f'Estimates of the {kinds} behind "{summary.label}", some of which it misstates.')
    return sentences + (_measured(outcome.fidelity, summary.label) if outcome.fidelity else [])


def _measured(fidelity: Fidelity, label: str) -> list[str]:
    sentences = []
    if fidelity.weighted:
        sentences.append(
            "Rates for each row, such as each visit. It limits how much a person with many rows counts, and "
            "the real rows here are weighed in the same way."
        )
    if off := [bar for bar in fidelity.classes if _is_off(bar)]:
        bar = min(off, key=lambda bar: bar.real)
        sentences.append(
            f'How common each class of "{label}" is: "{bar.name}" has {percent(bar.released)} of the release, and '
            f"{percent(bar.real)} of the real rows."
        )
    if names := [name for name, figure in fidelity.columns.items() if figure.is_off and name != label]:
        sentences.append(f"Counts, means and ranges of {some(names)}, whose values are clearly off.")
    if fidelity.pair.is_off:
        sentences.append(
            f"Cross-tables and correlations. For an average pair of columns, {percent(fidelity.pair.released)} of the "
            f"rows are out of place, against {percent(fidelity.pair.control)} in a second real sample."
        )
    if rules := [rule for rule, figure in fidelity.broken_rules.items() if figure.excess > 0]:
        sentences.append(f"Anything that relies on the rule {some(rules, 2)}, which some of its rows break.")
    if names := [name for name, figure in fidelity.out_of_range.items() if figure.excess > _RARE_FAULT]:
        sentences.append(f"Rare values of {some(names)}, where it has values that the real rows do not.")
    return sentences


def _is_off(bar: Bar) -> bool:
    excess = abs(bar.released - bar.real) - abs(bar.control - bar.real)
    return excess > min(TOLERANCE, _RELATIVE_TOLERANCE * bar.real)
