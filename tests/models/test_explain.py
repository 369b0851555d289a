"""`explain`, against the effects that made the rows."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import veilfit
from veilfit.errors import InputError

SAMPLES = Path(__file__).parents[1] / "formats"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(20, 90, 1500), "luck": rng.normal(size=1500), "site": "one"})
    rows["ward"] = rng.choice(["east", "north", "west"], 1500, p=[0.2, 0.5, 0.3])
    logits = (rows["age"] - 70) / 10 + 1.2 * (rows["ward"] == "west")
    return rows.assign(ill=np.where(rng.logistic(size=1500) < logits, "ill", "well"))


def assert_true_effects(explanation):
    found = explanation.to_dict()
    assert found["positive"] == "ill"
    assert next(iter(found["importance"])) == "age"
    assert sum(found["importance"].values()) == pytest.approx(1)
    assert found["importance"]["site"] == 0
    ages, wards = found["effects"]["age"], {p["value"]: p["odds_ratio"] for p in found["effects"]["ward"]}
    assert ages[0]["odds_ratio"] < 1 < ages[-1]["odds_ratio"]
    assert wards["west"] > wards["north"]


@pytest.mark.parametrize("classifier", ["linear", "logistic", "boost", "c45", "bp", "svm", "ball"])
def test_every_classifier_shows_the_effects_that_made_the_rows(table, tmp_path, classifier):
    model = veilfit.train(table[:700], label="ill", classifier=classifier, seed=0)
    model.save(tmp_path / "model")
    explanation = veilfit.load(tmp_path / "model").explain()
    assert_true_effects(explanation)
    assert explanation.to_dict() == model.explain().to_dict()
    assert ("odds_ratios" in explanation.to_dict()) == (classifier == "logistic")
    assert ("stores training rows" in explanation.to_html()) == model.embeds_rows


def test_a_logistic_models_importance_is_the_mean_deviation_of_its_terms(table):
    found = veilfit.train(table, label="ill", classifier="logistic").explain().to_dict()
    logs = {(each["column"], each["level"]): np.log(each["odds_ratio"]) for each in found["odds_ratios"]}
    terms = table[["age", "luck"]] * [logs["age", None], logs["luck", None]]
    terms["ward"] = table["ward"].map(
        {"north": 0, "east": logs["ward", "east"], "west": logs["ward", "west"]}
    )
    spreads = (terms - terms.mean()).abs().mean()
    assert found["importance"] == pytest.approx({**(spreads / spreads.sum()), "site": 0}, abs=0.005)


def test_positive_turns_the_odds_round(table):
    model = veilfit.train(table, label="ill", classifier="logistic")
    ill, well = (model.explain(positive=name).odds_ratios[0] for name in (None, "well"))
    assert ill.odds_ratio > 1
    assert well.interval == pytest.approx((1 / ill.interval[1], 1 / ill.interval[0]))
    with pytest.raises(InputError, match='Did you mean "well"'):
        model.explain(positive="wel")


def test_a_column_that_acts_only_with_another_still_matters():
    X = np.random.default_rng(0).normal(size=(1500, 3))
    importance = veilfit.train(X, label=X[:, 0] * X[:, 1] > 0, classifier="bp", seed=0).explain().importance
    assert min(importance["x1"], importance["x2"]) > 0.4


@pytest.mark.parametrize("classifier", ["linear", "svm"])
def test_sparse_rows(classifier):
    labels = np.arange(300) % 3 == 0
    matrix = sparse.hstack([sparse.random_array((300, 40), density=0.05, random_state=0), labels[:, None]])
    explanation = veilfit.train(matrix, label=labels, classifier=classifier, seed=0).explain()
    assert explanation.importance["x41"] > 0.4


@pytest.mark.parametrize("classifier", ["linear", "logistic"])
def test_a_generalised_release_is_explained_in_the_original_columns(table, classifier):
    release = veilfit.protect(table, label="ill", method="anonymize", k=10, quasi=["age", "ward"])
    explanation = veilfit.train(release, classifier=classifier).explain()
    assert_true_effects(explanation)
    assert release.statement in explanation.to_dict()["statement"]
    if classifier == "logistic":
        age = explanation.odds_ratios[1]
        assert (age.column, age.odds_ratio, age.interval) == (
            "age",
            pytest.approx(np.exp(0.1), abs=0.02),
            None,
        )


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[12]/*.veilfit")), ids=lambda path: str(path)[-22:])
def test_models_of_earlier_formats(path):
    explanation = veilfit.load(path).explain()
    assert round(sum(explanation.importance.values()), 9) == bool(explanation.effects)
    assert "importance is rough" in explanation.to_html()


def test_the_file_and_the_page_hold_no_outlier(table):
    rows = table.assign(luck=table["luck"].where(table.index > 0, 987654.0))
    model = veilfit.train(rows, label="ill", classifier="logistic")
    assert np.abs(model.profile.marginals[1].values).max() < 3


def test_users_text_stays_text(table):
    evil = '</title><script>alert(1)</script>"><img src=x>'
    rows = table.replace({"west": evil, "ill": f"a{evil}"}).rename(
        columns={"age": f"b{evil}", "ill": f"c{evil}"}
    )
    for classifier in ("logistic", "linear"):
        tags, parser = set(), HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.update([tag, *dict(attributes)])
        page = veilfit.train(rows, label=f"c{evil}", classifier=classifier).explain().to_html()
        parser.feed(page)
        assert not tags & {"script", "img", "src", "href"}
        assert page.count("&lt;script&gt;") > 5


def test_the_command_prints_odds_ratios_and_writes_the_card(table, tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from veilfit.cli.main import app

    monkeypatch.chdir(tmp_path)
    veilfit.train(table, label="ill", classifier="logistic").save("m")

    def run(*words):
        return CliRunner().invoke(app, ["explain", "m", *words])

    assert re.search(r"\d\.\d\d +\d\.\d\d to \d\.\d\d  ward: west against north", run().stdout)
    assert "age: per 10" in run().stdout
    found = json.loads(run("--json", "-o", "card.html").stdout)
    assert set(found["odds_ratios"][0]) == {"column", "level", "reference", "odds_ratio", "interval"}
    assert Path("card.html").read_text(encoding="utf-8").startswith("<!doctype html>")
    assert [run("-o", name).exit_code for name in ("card.html", "card.json")] == [2, 2]
    assert run("-o", "card.html", "--force").exit_code == 0


def test_the_card_words_flags_years_and_people_as_a_reader_would(table):
    rows = table.assign(west=(table["ward"] == "west") * 1, year=2001 + table.index % 4, id=table.index // 3)
    rows = rows[["west", "year", "id", "ill"]]
    explanation = veilfit.train(rows, label="ill", person="id", classifier="logistic").explain()
    assert [line.term for line in explanation.lines()] == ["1 against 0", "per unit"]
    assert explanation.columns["year"].endswith("2001 to 2004")
    private = veilfit.train(rows, label="ill", person="id", epsilon=20).explain()
    (people,) = re.findall(r"About (\d+) people", private.facts["Trained on"])
    assert int(people) == pytest.approx(500, abs=25)


def test_a_private_models_card_states_its_guarantee(table):
    model = veilfit.train(table, label="ill", epsilon=8)
    assert_true_effects(explanation := model.explain())
    assert explanation.to_dict()["statement"] == model.statement
    assert "differential privacy, ε = 8" in explanation.to_html()
