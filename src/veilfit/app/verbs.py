"""What a job's process does for each verb: it calls the job, saves the result, and describes it for the pages.

Each imports only what it needs, since a process runs one.
"""

import re
import signal
import tomllib
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import veilfit
from veilfit.app.running import Job
from veilfit.app.work import Work
from veilfit.errors import InputError, counted
from veilfit.storage.recognition import checksums, sha256

if TYPE_CHECKING:
    from veilfit.privacy.guarantee import Guarantee

Result = dict[str, Any]

_VERBS: dict[str, Callable[..., Result]] = {}


def run(job: Job) -> Result:
    command = job.request.command
    work = Work.open(job.folder, job.request.table)
    return _VERBS[command.verb](work, *command.arguments, **command.options)


def finish_regardless() -> None:
    """Take no more notice of a request to stop. What a budget has paid for must reach the disk."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _verb(function: Callable[..., Result]) -> Callable[..., Result]:
    _VERBS[function.__name__] = function
    return function


@_verb
def schema(
    work: Work, table: str | None = None, *, output: str, force: bool = False, **options: Any
) -> Result:
    """With a table, keep its draft as data. With a codebook, or a schema file in its place, add to the public facts."""
    if table is not None:
        from veilfit.jobs.overview import overview

        return {"changed": Path(table).stat().st_mtime_ns, **asdict(overview(table, **options))}
    if options["codebook"].endswith(".toml"):
        from veilfit.tables.schema_file import read_schema

        read_schema(options["codebook"])
        sections = work.folder.read(options["codebook"])["columns"]
    else:
        sections = tomllib.loads(veilfit.schema(output=output, force=force, **options))["columns"]
    if not (matched := work.matched(sections)):
        raise InputError("The file of --codebook describes none of this table's columns.")
    finish_regardless()
    for name, keys in matched.items():
        if work.schema.get(name, {}).get("identifier"):
            keys["identifier"] = True
    work.save_schema(work.schema | matched)
    work.choosing(accepted={k: v for k, v in work.choices.accepted.items() if k not in matched}).save()
    return {
        "summary": f"It describes {len(matched):,} of the table's {counted(len(work.columns), 'column')}."
    }


@_verb
def split(work: Work, table: str, **options: Any) -> Result:
    made, read = veilfit.split(table, **options), work.done("read")
    sides = {"train": made.train.as_posix(), "test": made.test.as_posix()}
    return {**sides, "rows": made.rows, "people": made.people, "read": read and read.turn}


@_verb
def compare(work: Work, table: str, *, output: str, force: bool = False, **options: Any) -> Result:
    report = veilfit.compare(table, **options)
    report.save(output, force=force)
    best = next((each for each in report.summary.outcomes if each is report.summary.recommended), None)
    return {"recommended": best and {"method": best.method, **(best.chosen or {})}}


@_verb
def protect(work: Work, table: str, *, output: str, **options: Any) -> Result:
    release = veilfit.protect(table, **options)
    finish_regardless()
    release.save(output)
    manifest = release.manifest
    return {
        **_made("release", output),
        **_record(work, manifest.guarantee, release.statement, options.get("budget")),
        "method": release.method,
        "contents": manifest.form.contents,
        "id": manifest.release_id,
        "notes": _remarks(release.notes),
        "checksums": checksums(Path(output)),
        "has_label": "label" in options,
        "needs_key": manifest.form.needs_key,
    }


@_verb
def train(work: Work, data: str, *, output: str, **options: Any) -> Result:
    model = veilfit.train(data, **options)
    finish_regardless()
    model.save(output)
    if model.claim is None:
        return _model(work, model, output) | {"origin": "trained"}
    record = _record(work, model.claim, model.statement, options.get("budget"))
    return (
        _model(work, model, output)
        | record
        | {"origin": "private", "method": "model", "contents": "A trained classifier, and no rows."}
    )


@_verb
def load(work: Work, path: str) -> Result:
    try:
        return _model(work, _open_model(path), path) | {"origin": "returned"}
    except InputError:
        Path(path).unlink()
        raise


@_verb
def evaluate(work: Work, model: str, table: str, *, key: str | None = None, **options: Any) -> Result:
    return dict(_open_model(model).evaluate(table, key, **options).to_dict())


@_verb
def explain(work: Work, model: str, *, output: str, force: bool = False, **options: Any) -> Result:
    _open_model(model).explain(**options).save(output, force=force)
    return {}


@_verb
def audit(work: Work, target: str, *, output: str, force: bool = False, **options: Any) -> Result:
    veilfit.audit(target, **options).save(output, force=force)
    return {}


def _open_model(path: str) -> "veilfit.Model":
    from veilfit.jobs.loading import open_model

    return open_model(path)


def _remarks(notes: tuple[str, ...]) -> list[str]:
    """Leave out the budget's total, which has a page that stays up to date."""
    return [note for note in notes if not note.startswith("The budget ")]


def _made(kind: str, path: str) -> Result:
    return {"made": kind, "name": Path(path).name, "date": datetime.now(UTC).isoformat()}


def _model(work: Work, model: "veilfit.Model", path: str) -> Result:
    releases = (job.result for job in work.made.values() if job.result["made"] == "release")
    release = next((each for each in releases if each["id"] == model.release_id), {})
    return {
        **_made("model", path),
        "classifier": model.classifier,
        "classes": model.label.categories,
        "defaults": _usual_test(model),
        "embeds_rows": model.embeds_rows,
        "release": release.get("name"),
        "needs_key": release.get("needs_key", False),
        "notes": _remarks(model.notes),
        "checksums": {Path(path).name: sha256(Path(path))},
    }


def _usual_test(model: "veilfit.Model") -> Result:
    """Offer to flag those whose risk of the rarest class is above its share, as the model knows that."""
    if model.profile is None or not model.predictor.probabilistic:
        return {}
    share, rarest = min(zip(model.profile.class_shares, model.label.categories or (), strict=True))
    return {"positive": rarest, "threshold": max(round(100 * share), 1)}


def _record(work: Work, guarantee: "Guarantee", statement: str, budget: str | None) -> Result:
    """Fix what the owner will sign, as it stands now. Nothing in it is counted from the rows."""
    account = None if budget is None else veilfit.budget(budget)
    return {
        "guarantee": {name: getattr(guarantee, name) for name in ("kind", "epsilon", "delta", "unit")},
        "statement": re.sub(r"leaves out [\d,]+ rows?", "leaves out some rows", statement),
        "leaving": work.used,
        "label": work.choices.label,
        "kept": work.having("keep"),
        "staying": {role: work.having(role) for role in ("person", "identifier", "out")},
        "stated": [name for name in work.used if name in work.schema],
        "from_rows": [name for name in work.used if work.from_rows(name)],
        "compared": work.done("compare") is not None,
        "budget": account and {"file": budget, **account.to_dict()},
        "version": version("veilfit"),
    }
