"""A release or a model that exists: handing it over, the record to sign, training, testing and auditing."""

import tempfile
import zipfile
from pathlib import PurePosixPath
from typing import Any

from flask import Response, abort, request, send_file

from veilfit.app.forms import Form, Step
from veilfit.app.running import Command
from veilfit.app.steps.page import render, report_page, table_page
from veilfit.app.work import Work
from veilfit.errors import InputError
from veilfit.storage.recognition import sha256

_CLASSIFIERS = ("auto", "logistic", "linear", "boost", "svm", "c45", "bp", "ball")


def _described(work: Work, name: str) -> dict[str, Any]:
    if name not in work.made:
        abort(404)
    return work.made[name].result


def _page_of_output(command: Command) -> str:
    return f"made/{PurePosixPath(command.options['output']).name}"


def _store_returned(work: Work, command: Command) -> None:
    if not (upload := request.files.get("model")):
        raise InputError("Choose the model's file first.")
    work.folder.write(command.arguments[0], upload.stream)


RETURNED = Step(
    "returned",
    "Opening the model",
    "test",
    lambda work, _: Command.of("load", work.unused("returned-#.veilfit")),
    then=lambda command: f"made/{PurePosixPath(command.arguments[0]).name}",
    prepare=_store_returned,
)


@table_page("test")
def test(work: Work) -> str:
    return render("test.html", work, form=RETURNED.form(work, {}))


def _steps(name: str, item: dict[str, Any]) -> dict[str, Step]:
    """Return the jobs that can be run on a release or a model."""
    page, stem = f"made/{name}", name.removesuffix(".veilfit")

    def key(work: Work) -> str | None:
        release = name if item["made"] == "release" else item["release"] if item["needs_key"] else None
        return (
            work.file(f"{release}.key") if release and work.folder.has(work.file(f"{release}.key")) else None
        )

    def replacing(work: Work, output: str) -> dict[str, Any]:
        return {"output": work.file(output), "force": work.folder.has(work.file(output))}

    def train(work: Work, form: Form) -> Command:
        output = work.unused("model-#.veilfit")
        return Command.of("train", work.file(name), classifier=form.text("classifier"), output=output)

    def evaluate(work: Work, form: Form) -> Command:
        assert work.sides
        if (percent := form.number("threshold")) is not None and not 0 < percent < 100:
            raise InputError("--threshold must be above 0 and below 100 percent.")
        return Command.of(
            "evaluate",
            work.file(name),
            work.sides[1],
            key=key(work),
            positive=form.text("positive"),
            threshold=percent and percent / 100,
            by=form.columns("by", work),
        )

    def explain(work: Work, form: Form) -> Command:
        output = replacing(work, f"{stem}-explanation.html")
        return Command.of("explain", work.file(name), positive=form.text("positive"), **output)

    def audit(work: Work, form: Form) -> Command:
        assert work.sides
        # The columns are those that it was made from, whatever has been chosen since.
        source = work.made.get(item.get("release") or name)
        made_with = (
            source.request.command.options if source and "guarantee" in source.result else work.reading
        )
        return Command.of(
            "audit",
            work.file(name),
            original=work.sides[0],
            control=work.sides[1],
            **work.reading | {option: made_with.get(option) for option in ("label", "drop")},
            key=key(work),
            sensitive=form.columns("sensitive", work),
            **replacing(work, f"{stem}-audit"),
        )

    audited = {"audit": Step(f"audit-{stem}", "Auditing", f"{page}#audit", audit, ["sensitive"])}
    if item["made"] == "release":
        training = Step(f"train-{stem}", "Training a model", f"{page}#train", train, then=_page_of_output)
        return {"train": training, **audited} if item["has_label"] else {}
    fields = ("positive", "threshold", "by")
    return {
        "evaluate": Step(f"evaluate-{stem}", "Testing the model", f"{page}#evaluate", evaluate, fields),
        "explain": Step(f"explain-{stem}", "Explaining the model", f"{page}#explain", explain),
        **audited,
    }


@table_page("made/<name>", after_split=False)
def made(work: Work, name: str) -> str:
    item, exists = _described(work, name), work.folder.has(work.file(name))
    steps = _steps(name, item) if exists and work.sides else {}
    return render(
        f"made_{item['made']}.html",
        work,
        name=name,
        item=item,
        job=work.made[name],
        exists=exists,
        forms={verb: step.form(work, item.get("defaults", {})) for verb, step in steps.items()},
        done={verb: work.done(step.name) for verb, step in steps.items()},
        classifiers=_CLASSIFIERS,
    )


@table_page("made/<name>/<any(audit, explanation):kind>", methods=("GET",), after_split=False)
def made_report(work: Work, name: str, kind: str) -> Response:
    _described(work, name)
    stem = name.removesuffix(".veilfit")
    return report_page(work, f"{stem}-audit/report.html" if kind == "audit" else f"{stem}-explanation.html")


@table_page("made/<name>/record", methods=("GET",), after_split=False)
def record(work: Work, name: str) -> str:
    item = _described(work, name)
    if "guarantee" not in item:
        abort(404)
    earlier = [job.result for job in work.released if job.result["date"] < item["date"]]
    return render("record.html", work, name=name, item=item, earlier=earlier)


@table_page("made/<name>/download", methods=("GET",), after_split=False)
def download(work: Work, name: str) -> Response:
    """Send exactly the files that the record lists. A key is never among them."""
    item = _described(work, name)
    inside = f"{name}/" if item["made"] == "release" else ""
    files = {inside + file: checksum for file, checksum in item["checksums"].items()}
    for file, checksum in files.items():
        if not work.folder.has(work.file(file)) or sha256(work.folder.path(work.file(file))) != checksum:
            raise InputError(
                f"{file} has been changed or removed since it was made, so it is not handed over."
            )
    if not inside:
        return send_file(work.folder.path(work.file(name)), as_attachment=True, conditional=False)
    packed = tempfile.TemporaryFile(dir=work.folder.root)  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in files:
            archive.write(work.folder.path(work.file(file)), file)
    packed.seek(0)
    return send_file(packed, "application/zip", as_attachment=True, download_name=f"{name}.zip")
