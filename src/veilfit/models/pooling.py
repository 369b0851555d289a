"""Training one model on the releases of several sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from veilfit.arrays import Floats
from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.likelihoods.sites import SiteCounts, SiteLabels
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.models.choice import Request
from veilfit.models.model import Model
from veilfit.models.odds import why_no_intervals
from veilfit.models.training import fit_model
from veilfit.privacy.guarantee import GuaranteeKind
from veilfit.releases.manifest import Manifest
from veilfit.releases.release import Release, release_dataset
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import Stored
from veilfit.tables.schema import WIDER, Column, Schema
from veilfit.tables.spelling import category_positions, find_name, name_positions

_NOISE_IN_ROWS = 2.0
"""Times columns over rho, the size of a table whose synthetic release is taken to be half noise.

Chosen on rows set aside from nafld. More would silence a noisy site even where it alone has some kind of patient.
"""


@dataclass(frozen=True, eq=False)
class _Site:
    name: str
    release: Release
    schema: Schema
    frame: pd.DataFrame

    @property
    def manifest(self) -> Manifest:
        return self.release.manifest

    @property
    def details(self) -> Stored:
        return Stored(self.manifest.details, MANIFEST)

    @property
    def worth(self) -> float:
        """What a row teaches, as a share of what a real one would. Randomised labels allow for their own noise."""
        if self.manifest.form.one_row_each:
            return 1.0
        n_rows = self.manifest.n_rows
        size = max(self.details.number("noisy_size"), 1) if self.details.has("noisy_size") else n_rows
        noise = _NOISE_IN_ROWS * len(self.manifest.schema) / self.details.number("rho", low=1e-300)
        # The variances of sampling the people, of the noise, and of drawing the rows add up.
        return 1 / (n_rows * (1 / size + noise / size**2) + 1)


def train_on_releases(releases: Mapping[str, Release], request: Request, drop: Sequence[str]) -> Model:
    """Pool releases, each under the name by which messages know it."""
    _refuse_unlike_forms(releases)
    manifests = [release.manifest for release in releases.values()]
    dropped = [
        find_name(name, list({n: 0 for m in manifests for n in m.schema.names}), "--drop") for name in drop
    ]
    is_counted = manifests[0].group_column is not None
    request.learner(sum(m.n_rows for m in manifests), manifests[0].schema, counts=is_counted)
    sites = [_open(name, release, dropped) for name, release in releases.items()]
    label, schema = _pooled_label(sites), _pooled_schema(sites)
    rng, best = np.random.default_rng(request.seed), max(site.worth for site in sites)
    # Sampling is a weight that every classifier takes.
    shares = [site.worth / best for site in sites]
    sites = [
        site if share == 1 else replace(site, frame=site.frame[rng.random(len(site.frame)) < share])
        for site, share in zip(sites, shares, strict=True)
    ]
    frame = schema.from_numbers(np.vstack([_numbers(site, schema) for site in sites]))
    known = _pooled_counts(sites, label) if is_counted else _pooled_labels(sites, label, request.classifier)
    if len({m.form for m in manifests}) == 1:
        request = replace(request, form=manifests[0].form)
    model = fit_model(schema, frame, label, known, request)
    if isinstance(model.predictor, LogisticPredictor) and (
        reason := next(filter(None, map(why_no_intervals, manifests)), None)
    ):
        model = replace(model, predictor=model.predictor.withheld(reason))
    lines = [f"{site.name} ({site.manifest.method}): {site.manifest.statement}" for site in sites]
    lines.append(
        "Each guarantee holds for its own site. For someone at several, the epsilons and the deltas add up."
    )
    used = [
        f"{site.name}: {len(site.frame):,} of its {counted(site.manifest.n_rows, 'row')}"
        for site in sites
        if len(site.frame) < site.manifest.n_rows
    ]
    notes = [
        f"A synthetic release counts for what its table and its epsilon tell. Used of {'; '.join(used)}."
    ] * bool(used)
    return replace(
        model,
        sites=tuple(m.method for m in manifests),
        guarantee=min((m.guarantee.kind for m in manifests), key=get_args(GuaranteeKind).index),
        statement=" ".join(lines),
        notes=(*lines, *notes, *model.notes),
    )


def _refuse_unlike_forms(releases: Mapping[str, Release]) -> None:
    seen: dict[str, str] = {}
    first_name, first = next(iter(releases.items()))
    for name, release in releases.items():
        if release.manifest.form.needs_key:
            raise InputError(
                f"{name} was made by {release.method}, so only its own key gives its columns a meaning. It cannot be "
                "pooled. Ask each site for a synthetic or a labels release, or all of them for groups."
            )
        if (release.groups is None) != (first.groups is None):
            raise InputError(
                f"{first_name} was made by {first.method} and {name} by {release.method}. Counts of groups cannot be "
                "pooled with rows that have labels: ask the sites for one method."
            )
        if (earlier := seen.setdefault(release.manifest.release_id, name)) != name:
            raise InputError(f"{earlier} and {name} are the same release. Give it once.")


def _open(name: str, release: Release, dropped: Sequence[str]) -> _Site:
    manifest, dataset = release.manifest, release_dataset(release)
    names = manifest.schema.names
    unwanted = [names[place] for each in dropped if (place := name_positions([each], names)[0]) >= 0]
    schema = manifest.for_new_rows(dataset.schema.without(*unwanted, manifest.group_column or ""))
    if not len(schema):
        raise InputError(f"--drop leaves {name} no column.")
    return _Site(name, release, schema, dataset.collect())


def _union(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Join lists of categories. One that is spelt in several ways keeps its first spelling."""
    joined: list[str] = []
    for names in lists:
        joined += [
            name for name, place in zip(names, category_positions(names, joined), strict=True) if place < 0
        ]
    return tuple(joined)


def _pooled_label(sites: Sequence[_Site]) -> Column:
    widest = max(sites, key=lambda site: len(site.manifest.label.categories or ()))
    label, labels = widest.manifest.label, [site.manifest.label for site in sites]
    classes = _union([each.categories or () for each in (label, *labels)])
    for site, own in zip(sites, labels, strict=True):
        if name_positions([own.name], [label.name]) != [0]:
            raise InputError(f'{widest.name} has the label "{label.name}", but {site.name} has "{own.name}".')
        places = category_positions(own.categories or (), label.categories or ())
        # A synthetic release may lack a rare class. Randomising or counting other classes is another question.
        is_short = site.manifest.form.one_row_each and len(places) < len(classes)
        if is_short or len(places) - places.count(-1) < min(len(places), 2) or own.cuts != label.cuts:
            raise InputError(
                f"{site.name} has the classes {listing(own.categories or ())}, but the other sites have "
                f"{listing(classes if is_short else label.categories or ())}. Ask them all to use one schema."
            )
    coded_as = label.coded_as if all(each.coded_as == label.coded_as for each in labels) else "category"
    return replace(
        label, categories=classes, coded_as=coded_as, missing=_union([each.missing for each in labels])
    )


def _pooled_schema(sites: Sequence[_Site]) -> Schema:
    first = sites[0]
    for site in sites[1:]:
        for one, other in ((first, site), (site, first)):
            places = name_positions(one.schema.names, other.schema.names)
            if lacking := [name for name, place in zip(one.schema.names, places, strict=True) if place < 0]:
                raise InputError(
                    f"{one.name} has {listing(lacking)}, which {other.name} lacks. Leave it out with --drop."
                )
    return Schema(tuple(_pooled_column(name, sites) for name in first.schema.names))


def _pooled_column(name: str, sites: Sequence[_Site]) -> Column:
    everywhere = {site.name: site.schema.find(name, "") for site in sites}
    # A column with no values says nothing of its type.
    columns = {
        s.name: everywhere[s.name] for s in sites if s.frame[everywhere[s.name].name].notna().any()
    } or everywhere
    families = {
        site: WIDER.get("integer" if c.kind == "boolean" else c.kind, c.kind) for site, c in columns.items()
    }
    (site, first), family = next(iter(columns.items())), next(iter(families.values()))
    if other := next((each for each in families if families[each] != family), None):
        raise InputError(
            f'Column "{name}" is {first.kind} in {site}, but {columns[other].kind} in {other}. Ask the sites to '
            "use one schema, or leave it out with --drop."
        )

    def agreed(field: str, otherwise: object) -> dict[str, object]:
        return {
            field: values.pop()
            if len(values := {getattr(c, field) for c in columns.values()}) == 1
            else otherwise
        }

    bounds = [column.bounds for column in columns.values() if column.bounds is not None]
    lists = [column.categories or () for column in columns.values()]
    categories = _union(lists) if first.is_category else None
    if categories and len(lists) > 1 and len(categories) == sum(map(len, lists)):
        warn(
            f'No two sites have a category of "{name}" in common, so none learns from another\'s. If they only '
            "spell them differently, ask the sites to use one schema."
        )
    return replace(
        first,
        name=name,
        categories=categories,
        bounds=(min(low for low, _ in bounds), max(high for _, high in bounds))
        if len(bounds) == len(columns)
        else None,
        has_missing=len(columns) < len(sites) or any(column.has_missing for column in columns.values()),
        missing=_union([column.missing for column in everywhere.values()]),
        lenient=any(column.lenient for column in columns.values()),
        **agreed("kind", family) | agreed("decimal", None) | agreed("day_first", None),  # type: ignore[arg-type]
        ordered=first.ordered and categories == first.categories,
    )


def _numbers(site: _Site, schema: Schema) -> Floats:
    """Return a site's rows in the pooled columns."""
    values = []
    for pooled in schema:
        column = site.schema.find(pooled.name, "")
        numbers = column.numbers(site.frame)
        if pooled.is_category:
            places = category_positions(column.categories or (), pooled.categories or ())
            numbers = np.append(places, np.nan)[np.nan_to_num(numbers, nan=-1).astype(np.int64)]
        values.append(numbers)
    return np.column_stack(values)


def _places(site: _Site, label: Column) -> list[int]:
    return category_positions(site.manifest.label.categories or (), label.categories or ())


def _pooled_labels(sites: Sequence[_Site], label: Column, classifier: str) -> Labels:
    known = [site.manifest.form.known_labels(site.release, site.frame) for site in sites]
    labels = [each for each in known if isinstance(each, Labels)]
    codes = np.concatenate(
        [np.take(_places(site, label), each.codes) for site, each in zip(sites, labels, strict=True)]
    )
    rates = np.repeat([each.flip_rate for each in labels], [len(each) for each in labels])
    if np.ptp(rates) < 1e-9:
        return Labels(codes, len(label.categories or ()), float(rates[0]))
    if classifier in ("logistic", "ball"):
        raise InputError(
            f"{classifier} needs every site's labels to be randomised alike, and the rates are "
            f"{', '.join(f'{each.flip_rate:.1%} in {site.name}' for site, each in zip(sites, labels, strict=True))}. "
            "Use --classifier linear or boost."
        )
    return SiteLabels.of(codes, len(label.categories or ()), rates)


def _pooled_counts(sites: Sequence[_Site], label: Column) -> GroupCounts:
    known = [site.manifest.form.known_labels(site.release, site.frame) for site in sites]
    counts = [each for each in known if isinstance(each, GroupCounts)]
    groups = pd.concat([f"{number}:" + each.groups.astype(str) for number, each in enumerate(counts)])
    tables = [
        each.table.set_axis(
            np.take(label.categories or (), _places(site, label)).tolist(), axis=1
        ).add_prefix(f"{number}:", axis=0)
        for number, (site, each) in enumerate(zip(sites, counts, strict=True))
    ]
    table, deviations = (
        pd.concat(tables),
        np.repeat([each.noise_sd for each in counts], list(map(len, tables))),
    )
    return SiteCounts(
        groups.to_numpy(object),
        table,
        noise_sd=deviations.max(),
        deviations=pd.Series(deviations, table.index),
    )
