import html
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from veilfit import InputError
from veilfit.leakage.assessment import Assessment
from veilfit.leakage.evidence import SECRETS, Check, Width
from veilfit.leakage.statistics import Rates
from veilfit.leakage.verdicts import Proof, corrected, judge
from veilfit.report.labels import Label, stacked
from veilfit.report.report import Report, check_destination
from veilfit.study.summary import Outcome, Summary
from veilfit.study.usefulness import Run, Utility

NAME = "<img src=x onerror=\"f('$a$')\"> {{ 7 * 7 }} 年龄\x1b[2J\n"


def utility(auc, n=4000):
    """Scores of two normal classes, with no sampling error, so that their AUC is `auc`."""
    labels, noise = np.arange(n) % 2, np.repeat(special.ndtri((np.arange(n // 2) + 0.5) / (n // 2)), 2)
    scores = noise + labels * 2**0.5 * special.ndtri(auc)
    return Utility("boost", (Run.of(np.column_stack([-scores, scores]), labels, np.arange(n)),))


def outcome(method, auc, success, rows=4000, proof=None):
    rates = Rates(round(success * rows), rows, rows // 2, rows)
    attacks = corrected(
        [
            Check("known_rows", "reconstruction", NAME, "read", Rates(rows // 2, rows, rows // 2, rows), 10),
            Check("known_rows", "reconstruction", NAME, "read", rates, 100),
            Check("key", "label", "y", "inferred", rates),
            Check("key", "membership", None, "picked", rates),
        ]
    )
    verdicts, notes = judge(attacks, (), (), proof)
    found = Assessment(
        verdicts, attacks, (Width("key", NAME, 0.5, 1.35), Width("key", NAME, 0.95, 3.9)), notes, proof
    )
    command = f"veilfit protect --drop {NAME}"
    return Outcome(method, {"k": 2}, "none", NAME, utility(auc), found, (NAME,), command=command)


LEAKY, THIN = outcome("leaky", 0.9, 0.99), outcome("thin", 0.88, 0.5, rows=20)
CLEAN, PROVED = outcome("clean", 0.85, 0.5), outcome("proved", 0.8, 0.5, proof=Proof(SECRETS, 1, 0, False))
BROKEN = Outcome("broken", {}, "none", "", None, Assessment.untested(NAME), error=NAME)


def report(*outcomes, verb="compare"):
    raw = utility(0.95)
    return Report(
        Summary(verb, NAME, "y", (NAME,), (NAME,), SECRETS, 9000, 4000, raw, 0.6, outcomes, (NAME,))
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ((LEAKY, THIN, PROVED, CLEAN, BROKEN), "clean"),
        ((CLEAN, outcome("proved", 0.845, 0.5, proof=Proof(SECRETS, 3, 0, False))), "proved"),
        ((LEAKY, PROVED), "proved"),
        ((LEAKY, THIN, BROKEN), None),
    ],
)
def test_the_most_useful_release_that_passes_is_recommended(outcomes, expected):
    assert report(*outcomes).to_dict()["recommended"] == expected
    assert str(report(*outcomes)).startswith(
        f"Use the {expected} method" if expected else "No method qualifies"
    )


@pytest.mark.parametrize(
    ("audited", "headline"),
    [
        (LEAKY, "This release exposes the attributes, the label and who is in the table."),
        (THIN, "This audit is inconclusive. That is not a pass."),
        (CLEAN, "No leak was found in this release."),
        (PROVED, "This release carries a guarantee."),
    ],
)
def test_an_audit_opens_with_its_verdict(audited, headline):
    assert str(report(audited, verb="audit")).splitlines()[0] == headline


def test_a_release_no_better_than_chance_is_not_recommended_and_the_reader_learns_what_would_help():
    poor = report(outcome("poor", 0.51, 0.5, proof=Proof(SECRETS, 1, 0, False)))
    assert poor.to_dict()["recommended"] is poor.to_dict()["command"] is None
    assert "The noise weighs less with more people" in " ".join(str(poor).split())
    hopeless = Report(replace(poor.summary, baseline=utility(0.505)))
    assert "Even the original rows do not" in " ".join(str(hopeless).split())
    assert "not clearly better than chance" in " ".join(
        str(report(*poor.summary.outcomes, verb="audit")).split()
    )


@pytest.mark.parametrize(("epsilon", "odds"), [(0.3, "58%"), (1, "74%"), (3, "96%")])
def test_the_risk_is_never_rounded_down(epsilon, odds):
    """Randomised response is the best attack's worst case: 57.4%, 73.1% and 95.3%."""
    text = " ".join(str(report(outcome("proved", 0.8, 0.5, proof=Proof(SECRETS, epsilon, 0, False)))).split())
    assert f"whether one row is in the table can raise it to {odds} at most" in text
    assert "several rows is protected less" in text


def test_the_smallest_epsilon_that_does_as_well_is_recommended_and_drawn():
    trials = [(3, 0.911), (1, 0.907), (0.3, 0.86)]
    whole = report(*(outcome("proved", auc, 0.5, proof=Proof(SECRETS, e, 0, False)) for e, auc in trials))
    assert [entry["recommended"] for entry in whole.to_dict()["methods"]] == [False, True, False]
    assert "AUC against epsilon" in (page := whole.to_html())
    assert "unless you use --person." in Page(page).text


def test_an_audited_model_is_called_a_model():
    text = str(report(replace(LEAKY, method="model"), verb="audit"))
    assert text.startswith("This model exposes")
    assert "this release" not in text.lower()


def test_the_page_is_offline_and_shows_names_as_text():
    whole = report(LEAKY, THIN, CLEAN, PROVED, BROKEN)
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        text = whole.to_html()
    page = Page(text)
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert not re.search("https?:|@import", text)
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    for phrase in (NAME, "for the owner alone", "itself a look at the private data", "original rows, 0.950"):
        assert phrase in page.text
    assert (
        text.index("<h1>") < text.index("<svg") < text.index("Recovery by column") < text.index("Assumptions")
    )
    assert dict(Page(whole._repr_html_()).attributes)["srcdoc"] == text


def test_a_page_with_nothing_to_plot_still_explains():
    page = Report(replace(report(BROKEN).summary, baseline=None)).to_html()
    assert "<svg" not in page
    assert f"Did not run. {NAME}" in html.unescape(page)


def test_names_cannot_steer_the_terminal():
    text = str(report(LEAKY, CLEAN, BROKEN))
    assert "\x1b" not in text
    assert "年龄?[2J?" in text


def test_the_document_has_each_threat_once_at_its_strongest():
    document = report(LEAKY).to_dict()
    assert (document["format"], document["baseline"]["auc"]) == (1, pytest.approx(0.95, abs=1e-3))
    (attack,) = (a for a in document["methods"][0]["attacks"] if a["threat"] == "known_rows")
    assert (
        attack.items() >= {"risk": "reconstruction", "column": NAME, "success": 0.99, "control": 0.5}.items()
    )
    assert {rows: found["success"] for rows, found in attack["by_known_rows"].items()} == {
        "10": 0.5,
        "100": 0.99,
    }


def test_saving(tmp_path, monkeypatch):
    folder, saved = tmp_path / "new" / "report", report(BROKEN)
    saved.save(folder)
    assert json.loads((folder / "report.json").read_text(encoding="utf-8")) == saved.to_dict()
    (folder / "mine.txt").write_text("kept")
    with pytest.raises(InputError, match="--force"):
        saved.save(folder)
    saved.save(folder, force=True)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert set(before) == {"mine.txt", "report.html", "report.json"}
    monkeypatch.setattr(Report, "to_html", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report(LEAKY).save(folder, force=True)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_a_report_goes_in_neither_a_release_nor_a_file(tmp_path):
    (tmp_path / "release.json").write_text('{"veilfit": "release"}')
    for place in (tmp_path, tmp_path / "inside"):
        with pytest.raises(InputError, match="is handed over"):
            check_destination(place, force=True)
    with pytest.raises(InputError, match="is a file"):
        check_destination(tmp_path / "release.json", force=True)


@given(st.lists(st.floats(0, 300), min_size=1, max_size=15))
def test_stacked_names_keep_their_order_and_their_distance(heights):
    placed = [label.y for label in stacked([Label("x", 0, y) for y in heights], (0, 0, 100, 300), 10)]
    assert 0 <= min(placed) <= max(placed) <= 300
    for (y, new), (other, other_new) in combinations(zip(heights, placed, strict=True), 2):
        assert abs(new - other_new) >= 12.4
        assert (y - other) * (new - other_new) >= 0


def test_the_stronger_release_that_is_offered_is_the_tables_highest():
    def proved(method, epsilon, *aucs):
        found = outcome(method, aucs[0], 0.5, proof=Proof(SECRETS, epsilon, 0, False))
        return replace(found, utility=Utility("boost", tuple(utility(auc).runs[0] for auc in aucs)))

    steady, uneven = proved("pca", 0.3, 0.62, 0.62, 0.62), proved("synthetic", 0.3, 0.6, 0.65, 0.7)
    sentences = report(proved("best", 1, 0.9, 0.9, 0.9), steady, uneven).to_dict()["conclusion"]
    (offer,) = (sentence for sentence in sentences if sentence.startswith("For stronger privacy"))
    assert "synthetic (k = 2) scores 65" in offer
