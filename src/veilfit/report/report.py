"""What `compare` and `audit` return."""

import html
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilfit.errors import InputError
from veilfit.releases.manifest import MANIFEST
from veilfit.report.document import to_document
from veilfit.report.text import to_text
from veilfit.storage.atomic import PathName, check_output, staged_files
from veilfit.study.summary import Summary

_PAGE, _DOCUMENT = "report.html", "report.json"


def check_destination(folder: PathName, force: bool) -> Path:
    """Return the folder for a report, or refuse it. Other files may be there, and they stay."""
    for name in (_PAGE, _DOCUMENT):
        check_output(Path(folder) / name, force)
    whole = Path(folder).resolve()
    if any((place / MANIFEST).is_file() for place in (whole, whole.parent)):
        raise InputError(
            f"{folder} is in a release, and a report must not be handed over. Choose another folder."
        )
    return Path(folder)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Accuracy and leakage of one or several releases. It is computed from private data: keep it private.

    ``print`` gives a summary, and a notebook shows the whole page.
    """

    summary: Summary

    def __str__(self) -> str:
        return to_text(self.summary)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Return what report.json holds."""
        return to_document(self.summary)

    def to_html(self) -> str:
        """Return the page, which needs no other file and no network."""
        from veilfit.report.page import to_page

        return to_page(self.summary)

    def save(self, folder: PathName, *, force: bool = False) -> None:
        """Write report.html and report.json, which only their owner can read, into a folder."""
        document = json.dumps(self.to_dict(), indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        with staged_files(check_destination(folder, force)) as draft:
            for name, text in ((_PAGE, self.to_html()), (_DOCUMENT, document)):
                (draft / name).write_text(text, encoding="utf-8", errors="replace")
                (draft / name).chmod(0o600)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="veilfit report" sandbox srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 760px; border: 1px solid #d9dde3; border-radius: 8px"></iframe>'
        )
