"""Choosing or adding a table, and watching its jobs."""

from pathlib import PurePath
from typing import Any

from flask import request

from veilfit.app import example
from veilfit.app.folder import TABLE_ENDINGS, plain_name
from veilfit.app.forms import Form, base_of, filled, go
from veilfit.app.steps.columns import start_reading
from veilfit.app.steps.page import PAGES, folder, render, table_page
from veilfit.app.work import Work


@PAGES.route("/", methods=["GET", "POST"])
def home() -> Any:
    form = Form(filled({}), ["file"])
    if request.method == "POST":
        if "example" in request.form:
            if not folder().has(example.NAME):
                folder().write(example.NAME, example.example_table())
            start_reading(Work.open(folder(), example.NAME))
        form.refuse(_add(), "file")
    tables = [
        (name, folder().path(name).stat().st_size, folder().has(f"{name}.work"))
        for name in folder().files(TABLE_ENDINGS)
    ]
    return render("home.html", form=form, tables=tables, endings=TABLE_ENDINGS), 422 if form.problem else 200


def _add() -> str:
    """Copy a table into the folder and go to it, or return why not. No table is ever replaced."""
    upload = request.files.get("file")
    if upload is None or not upload.filename:
        return "Choose a file first."
    name = plain_name(upload.filename)
    if not (ending := max((e for e in TABLE_ENDINGS if name.lower().endswith(e)), key=len, default="")):
        kind = PurePath(name).suffix or "such"
        return f"veilfit does not read {kind} files. Save the table as .xlsx or CSV."
    if folder().has(name) and folder().is_copy(name, upload.stream):
        start_reading(Work.open(folder(), name))
    if folder().is_taken(name) or folder().is_taken(f"{name}.work"):
        numbered = f"{name[: -len(ending)]}-#{ending}"
        name = folder().unused(numbered, f"{numbered}.work")
    folder().write(name, upload.stream)
    return start_reading(Work.open(folder(), name))


@table_page("", after_split=False)
def table_home(work: Work) -> None:
    if request.method == "POST":
        start_reading(work)
    go(work, "columns")


@table_page("job", after_split=False)
def job(work: Work) -> dict[str, Any]:
    """Tell a page how far the job has got, or where to go now that it has ended. A POST cancels it."""
    watched = next((j for jobs in work.jobs.values() for j in jobs if j.id == request.values.get("id")), None)
    if watched and request.method == "POST":
        if watched.state == "running":
            watched.cancel()
        go(work, watched.request.page)
    if watched is None:
        return {"running": False}
    if watched.state == "running":
        return {"running": True, **watched.progress}
    page, then = (base_of(work) + page for page in (watched.request.page, watched.request.then))
    return {"running": False, "page": page, "next": then if watched.state == "done" else page}
