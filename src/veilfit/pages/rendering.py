"""Filling templates, so that users' text stays text."""

import html
import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from veilfit.pages.charts import interval_text, ratio_text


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
    """Escape a sentence, set its commands as code, and keep a flag or a number such as 1e-06 on one line."""
    text = re.sub(r"`(veilfit [\w .-]+)`", r"<code>\1</code>", str(escape(sentence)))
    return Markup(re.sub(r"--[a-z]+|\de-\d+", r'<span class="whole">\g<0></span>', text))
