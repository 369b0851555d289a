"""Serving one working folder on the loopback address."""

import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import traceback
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Any

import waitress
from flask import Flask, g, request
from werkzeug.exceptions import HTTPException

from veilfit.app.folder import UPLOAD_BYTES, Folder
from veilfit.app.guards import LOOPBACK, Guard
from veilfit.app.running import stop_jobs
from veilfit.app.steps import budget, columns, compare, facts, made, release, tables
from veilfit.app.steps.page import PAGES, render
from veilfit.errors import InputError

_STEPS = (tables, columns, facts, budget, compare, release, made)
_FORM_BYTES = 5_000_000
_THREADS = 6
"""As many as the connections that a browser opens."""
_EXPLANATIONS = {
    403: "This page opens only from the address that veilfit printed when it started. It changes at each start.",
    404: "There is no such page. If veilfit was restarted, open the address that it printed then.",
    413: f"Up to {UPLOAD_BYTES // 10**6} MB can be added here. Copy a larger file into the working folder.",
}


def create_app(folder: Folder, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(
        FOLDER=folder,
        MAX_CONTENT_LENGTH=UPLOAD_BYTES,
        MAX_FORM_MEMORY_SIZE=_FORM_BYTES,
        SECRET_KEY=secrets.token_bytes(),
        SESSION_COOKIE_PATH=guard.prefix,
        SESSION_COOKIE_SAMESITE="Strict",
    )
    guard.protect(app)
    _take_turns(app)
    app.register_blueprint(PAGES, url_prefix=guard.prefix)
    app.register_error_handler(Exception, _explain)
    return app


def _take_turns(app: Flask) -> None:
    """Handle one change at a time, so that each sees the files as the one before left them."""
    lock = threading.Lock()

    @app.before_request
    def wait() -> None:
        if request.method == "POST":
            request.form.get("step")  # Receives the files first.
            g.has_turn = lock.acquire()

    @app.teardown_request
    def leave(_: BaseException | None) -> None:
        if g.pop("has_turn", False):
            lock.release()


def _explain(error: Exception) -> Any:
    if isinstance(error, HTTPException):
        if error.code in (403, 404) and not (error.code == 404 and request.blueprint):
            # A stranger learns nothing, not even the address of the styles.
            return f"{_EXPLANATIONS[error.code]}\n", error.code, {"Content-Type": "text/plain; charset=utf-8"}
        status, message = error.code or 500, _EXPLANATIONS.get(error.code or 0, error.name + ".")
    elif isinstance(error, InputError):
        status, message = 422, str(error)
    elif isinstance(error, OSError) and error.errno:
        status, message = 500, f"The working folder could not be read or written: {os.strerror(error.errno)}."
    else:
        # The error's own message could quote a person's value.
        status, message = 500, f"veilfit failed with {type(error).__name__}, which is a bug."
        print(message, "".join(traceback.format_tb(error.__traceback__)), sep="\n", file=sys.stderr)
    return render("error.html", message=message), status


def serve(path: Path, port: int, *, browser: bool, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. Jobs that are spending ε then finish by themselves, and others are cancelled."""
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot work in {path}: it must be a folder. {error.strerror}.") from None
    folder = Folder(path.resolve())
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Leave out --port."
        ) from None
    guard = Guard(listener.getsockname()[1])
    # Uploads and downloads pass through nameless temporary files, which must not leave the folder's disk.
    tempfile.tempdir = str(folder.root)
    # Waitress would log addresses, which hold the token.
    logging.getLogger("waitress").setLevel(logging.CRITICAL + 1)
    server = waitress.create_server(
        create_app(folder, guard),
        sockets=[listener],
        threads=_THREADS,
        max_request_body_size=UPLOAD_BYTES + _FORM_BYTES,
        ident=None,
    )
    try:
        announce(guard.address())
        if browser:
            threading.Thread(target=webbrowser.open, args=[guard.address(once=True)], daemon=True).start()
        server.run()
    finally:
        stop_jobs(folder)
