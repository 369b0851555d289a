"""Filling templates, so that users' text stays text."""

import html
import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from veilfit.pages.charts import interval_text, ratio_text

_PIECE = re.compile(
    r"&#34;.*?&#34;|`(?P<command>veilfit [\w .-]+)`|(?P<whole>--[a-z][a-z-]*|[εδσ] = [\d.e-]*\d|\de-\d+|50–50)"
)


def environment(package: str) -> Environment:
    """Return an engine for a package's templates, which may include those of `veilfit.pages`."""
    engine = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("veilfit.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    engine.filters |= {
        "percent": lambda rate: f"{rate:.1%}",
        "points": lambda rate: f"{100 * rate:+.1f}".replace("-", "−"),
        "interval": interval_text,
        "ratio": ratio_text,
        "unbroken": _unbroken,
        "thousands": lambda number: f"{number:,}",
    }
    return engine


def in_frame(page: str, title: str) -> str:
    """Wrap a page for a notebook. A frame keeps the page's styles and the notebook's apart."""
    return (
        f'<iframe title="{title}" sandbox srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 760px; border: 1px solid #d9dde3; border-radius: 8px"></iframe>'
    )


def _unbroken(sentence: str) -> Markup:
    """Escape a sentence, set its commands as code, and keep a flag or a setting on one line. Quotes stay as they are.

    >>> print(_unbroken('"--k" needs --k at ε = 1.'))
    &#34;--k&#34; needs <span class="whole">--k</span> at <span class="whole">ε = 1</span>.
    """

    def marked(found: re.Match[str]) -> str:
        if found["command"]:
            return f"<code>{found['command']}</code>"
        return f'<span class="whole">{found[0]}</span>' if found["whole"] else found[0]

    return Markup(_PIECE.sub(marked, str(escape(sentence))))
