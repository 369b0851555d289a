"""The README.md in a release."""

import re
import shlex

import pytest

import veilfit
from veilfit.releases.registry import METHODS
from veilfit.releases.sheet import sheet


@pytest.mark.parametrize("method", METHODS)
def test_the_sheet_follows_from_the_manifest_and_its_commands_run(cli, make_people, tmp_path, method):
    people = make_people(300)
    people.to_csv("new-rows.csv", index=False)
    classes = {"columns": {"outcome": {"categories": ["ill", "well"]}}}
    strong = {"epsilon": 30} if method == "synthetic" else {}
    veilfit.protect(people, label="outcome", method=method, schema=classes, **strong).save(
        "RELEASE", key="KEY"
    )
    text = (page := tmp_path / "RELEASE" / "README.md").read_text(encoding="utf-8")
    page.unlink()
    release = veilfit.load("RELEASE")
    assert text == sheet(release.manifest, "csv")
    assert release.guarantee in text.lower()
    assert all(f"`{name}`" in text for name in release.table)
    train, predict = re.findall(r"^veilfit (.*)", text, re.MULTILINE)
    cli(*shlex.split(train), *([] if method in ("groups", "labels") else ["--classifier", "c45"]))
    cli(*shlex.split(predict))


def test_names_stay_text(people):
    markdown_it = pytest.importorskip("markdown_it")
    names = {"age": "<img src=x>", "ward": "`[a](https://example.org)\n# b", "outcome": "*<script>*"}
    release = veilfit.protect(people.rename(columns=names), label="*<script>*", method="anonymize", l=2)
    page = markdown_it.MarkdownIt().render(sheet(release.manifest, "csv"))
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "p", "strong", "ul", "li", "code", "pre"}
    assert page.count("<h1") == 1
