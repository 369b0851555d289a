"""What all the pages share: their addresses, their frame, and the state of a table's steps."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, wraps
from importlib.resources import files
from typing import Any

import jinja2
from flask import Blueprint, Response, abort, current_app, g, get_flashed_messages, request, url_for

from veilfit.app import wording
from veilfit.app.folder import TABLE_ENDINGS, UPLOAD_BYTES, Folder
from veilfit.app.forms import base_of, go
from veilfit.app.guards import REPORT_POLICY
from veilfit.app.work import Work, column_key
from veilfit.pages.rendering import environment
from veilfit.privacy.guarantee import best_guess

PAGES = Blueprint("steps", __name__)
_ASSETS = {"app.js": "text/javascript", "icon.svg": "image/svg+xml"}


def folder() -> Folder:
    return current_app.config["FOLDER"]


@cache
def _templates() -> jinja2.Environment:
    templates = environment("veilfit.app")
    templates.filters |= {
        "key": column_key,
        "choices": lambda names: [(column_key(name), name) for name in names],
        "twice": lambda values: [(value, value) for value in values],
        "hint": wording.hint,
        "in_words": wording.in_words,
        "plain": wording.typed_as_text,
        "short": wording.rounded_up,
        "day": lambda moment: datetime.fromisoformat(moment).astimezone().date().isoformat(),
    }
    templates.globals.update(
        best_guess=best_guess,
        quoted=wording.quoted,
        LABELS=wording.LABELS,
        KINDS=wording.KINDS,
        OFFERS=wording.OFFERS,
        UPLOAD_BYTES=UPLOAD_BYTES,
    )
    return templates


def render(template: str, work: Work | None = None, **values: Any) -> str:
    base = base_of(work) if work else ""

    def linked(message: str, fields: Any = ()) -> str:
        shown = message.replace(work.file(""), "") if work else message
        return wording.with_controls(shown, base, work.columns if work else (), fields)

    shared = {
        "work": work,
        "base": base,
        "home": url_for("steps.home"),
        "action": request.url.removeprefix(request.host_url[:-1]),
        "root": folder().root,
        "linked": linked,
        "remarks": get_flashed_messages(),
        "steps": work and _steps(work),
    }
    return _templates().get_template(template).render(shared | values)


def _steps(work: Work) -> list[tuple[str, str, bool, bool]]:
    """Give each step's page and name, whether it can be opened, and whether it is done."""
    ready = work.sides is not None
    tested = any(work.done(step) for step in work.jobs if step.startswith("evaluate-"))
    released = bool(work.released)
    return [
        ("columns", "Columns", True, ready),
        ("facts", "Public facts", ready, ready and bool(work.schema)),
        ("budget", "Budget", ready, work.choices.budget is not None),
        ("compare", "Compare", ready, work.done("compare") is not None),
        ("release", "Release", ready, released),
        ("test", "Test", ready, tested),
    ]


def table_page(
    rule: str, *, methods: tuple[str, ...] = ("GET", "POST"), after_split: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Route a page below a table's address. It gets that table's `Work`."""

    def register(view: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(view)
        def page(table: str, **parts: str) -> Any:
            if table not in folder().files(TABLE_ENDINGS):
                abort(404)
            work = Work.open(folder(), table)
            if after_split and work.sides is None:
                go(work, "columns")
            shown = view(work, **parts)
            return (shown, g.get("status", 200)) if isinstance(shown, str) else shown

        return PAGES.route(f"/tables/<table>/{rule}", methods=methods)(page)

    return register


def report_page(work: Work, name: str) -> Response:
    """Send a page that a job wrote."""
    if not work.folder.has(work.file(name)):
        abort(404)
    page = wording.without_flags(
        work.folder.path(work.file(name)).read_text(encoding="utf-8", errors="replace")
    )
    return Response(page, mimetype="text/html", headers={"Content-Security-Policy": REPORT_POLICY})


@PAGES.get("/app.css")
def styles() -> Response:
    return Response(_templates().get_template("app.css").render(), mimetype="text/css")


@PAGES.get("/<any('app.js', 'icon.svg'):name>")
def asset(name: str) -> Response:
    return Response((files("veilfit.app") / "static" / name).read_bytes(), mimetype=_ASSETS[name])
