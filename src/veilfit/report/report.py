"""What `compare` and `audit` return."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilfit.pages.rendering import in_frame
from veilfit.report.document import to_document
from veilfit.report.text import to_text
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, check, writing
from veilfit.study.summary import Summary

_PAGE, _DOCUMENT = "report.html", "report.json"


def check_destination(folder: PathName, force: bool, inputs: Collection[Path] = ()) -> list[Output]:
    """Return a report's files, or refuse their folder. Other files may be there, and they stay."""
    outputs = [Output(Path(folder) / name, "report", force, inputs) for name in (_PAGE, _DOCUMENT)]
    check(*outputs)
    return outputs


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
        with writing(*check_destination(folder, force)) as drafts:
            for draft, text in zip(drafts, (self.to_html(), document), strict=True):
                draft.write_text(text, encoding="utf-8", errors="replace")
                draft.chmod(0o600)

    def _repr_html_(self) -> str:
        return in_frame(self.to_html(), "veilfit report")
