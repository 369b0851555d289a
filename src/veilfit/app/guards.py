"""Who may ask for a page, and what a page may load."""

import secrets
from dataclasses import dataclass, field

from flask import Flask, abort, redirect, request
from werkzeug import Response

LOOPBACK = "127.0.0.1"
_COOKIE = "veilfit"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'self'; "
    "sandbox allow-same-origin allow-modals"
)
"""A report carries its own styles, and may run no script."""
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send its own forms with the Origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


@dataclass
class Guard:
    """Lets in only a browser that was given the token, and only the app's own pages in it.

    The token is traded for a cookie. Browsers send a host's cookies to all its ports, so the cookie is tied to a
    random path, which another user's server on this computer cannot know.
    """

    port: int
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    prefix: str = field(default_factory=lambda: f"/{secrets.token_hex(8)}", repr=False)
    _tickets: list[str] = field(default_factory=list, repr=False)

    def address(self, *, once: bool = False) -> str:
        """Return where to go. One that works `once` is for starting a browser, whose arguments others can see."""
        if once:
            self._tickets.append(secrets.token_urlsafe())
        return f"http://{LOOPBACK}:{self.port}/?token={self._tickets[-1] if once else self.token}"

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(_add_headers)

    def _check(self) -> Response | None:
        host = request.headers.get("Host", "")
        port = "" if self.port == 80 else f":{self.port}"
        if host not in (LOOPBACK + port, f"localhost{port}"):
            abort(403)
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403)
        if request.path == "/" and request.method == "GET" and self._admits(request.args.get("token", "")):
            response = redirect(f"{self.prefix}/", 303)
            response.set_cookie(_COOKIE, self.token, path=self.prefix, httponly=True, samesite="Strict")
            return response
        if not any(_same(cookie, self.token) for cookie in request.cookies.getlist(_COOKIE)):
            abort(403)
        return None

    def _admits(self, given: str) -> bool:
        for ticket in self._tickets:
            if _same(given, ticket):
                self._tickets.remove(ticket)
                return True
        return _same(given, self.token)


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Cache-Control"] = _HEADERS["Cache-Control"]
    return response
