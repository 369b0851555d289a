import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from veilfit import InputError, compare, load
from veilfit.cli.main import app
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected
from veilfit.releases.registry import METHODS, Entry
from veilfit.study.sampling import draw, only, standing_in
from veilfit.study.splits import Sample
from veilfit.tables.reading import for_training
from veilfit.tables.source import open_source
from veilfit.tables.types.election import Election

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.VeilfitWarning")
AWKWARD = ['<script>alert("x")</script>', "pay [$] $a^b$", "年龄 'x'"]


def people(n, classes=2):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, n)
    return pd.DataFrame(
        {
            "age": age,
            "pay": np.where(rng.random(n) < 0.05, np.nan, np.round(age * rng.gamma(4, size=n), 2)),
            "job": np.array(["<b>", "$x$", "护士", 'a, "b"', "{c}"])[age // 20 + rng.integers(0, 2, n)],
            "smokes": rng.random(n) < 0.3,
            "born": pd.Timestamp("2020-01-01") - pd.to_timedelta(age * 365 + rng.integers(0, 365, n), "D"),
            "y": pd.qcut(age + rng.normal(0, 6, n), classes, labels=False),
        }
    )


def check_truthful(report):
    for entry in report["methods"]:
        verdicts, form = entry["verdicts"], METHODS[entry["method"]].load(entry["options"]).form
        assert not any("failed with" in text for text in [*entry["notes"], entry["error"] or ""])
        if entry["error"]:
            assert set(verdicts.values()) == {"inconclusive"}
            continue
        assert 0 <= entry["accuracy"] <= 1
        assert (entry["fidelity"] is None) == form.needs_key
        assert "guaranteed" not in verdicts.values() or "differential privacy" in entry["guarantee"]
        assert form != forms.ROWS or verdicts["attributes"] == verdicts["membership"] == "exposed"
        assert form != forms.SCORES or verdicts["label"] == "exposed"
        assert entry["guarantee"] != "differential privacy" or set(verdicts.values()) == {"guaranteed"}
        for attack in entry["attacks"]:
            assert attack["excess"] == pytest.approx(attack["success"] - attack["control"])
            assert attack["interval"][0] <= attack["excess"] <= attack["interval"][1]
    passing = [m for m in report["methods"] if set(m["verdicts"].values()) <= {"guaranteed", "no_leak_found"}]
    assert all(len(entry["auc_runs"]) > 1 for entry in passing)
    for entry in (entry for entry in report["methods"] if entry["recommended"]):
        assert entry in passing
        assert entry["method"] == report["recommended"]
        assert entry["auc_interval"][0] > 0.5


@pytest.fixture
def first_trials(monkeypatch, one_strength):
    monkeypatch.setattr("veilfit.study.bench._SVM_WORK", 0)
    monkeypatch.setattr("veilfit.study.trials._RUNS_IF_SMALL", 2)


@pytest.fixture
def first_pca(first_trials, monkeypatch):
    """Try `pca` without an epsilon alone. It does not pass, so there is one split and no repeat."""
    monkeypatch.setattr(METHODS["pca"].load({"epsilon": 1}), "trials", ())


def test_every_method_on_awkward_names_and_rare_values(first_trials):
    table = people(300).rename(columns=dict(zip(["age", "pay", "job"], AWKWARD, strict=True)))
    table.loc[:1, AWKWARD[1]], table.loc[:1, AWKWARD[2]] = 987654.25, "Zanzibar"
    before = table.copy()
    report = compare(table, label="y", sensitive=AWKWARD[2], seed=0)
    pd.testing.assert_frame_equal(table, before)
    document, page = report.to_dict(), report.to_html()
    check_truthful(document)
    assert len(document["methods"]) == sum(len(entry.trials()) for entry in METHODS.values())
    assert set(AWKWARD) <= {attack["column"] for attack in document["methods"][0]["attacks"]}
    assert "<script" not in page
    assert f'sensitive column "{AWKWARD[2]}"' in " ".join(str(report).split())
    for text in (page, str(report), str(document)):
        assert "Zanzibar" not in text
        assert "987654" not in text


@pytest.mark.parametrize(
    "table",
    [
        people(200)[["age", "pay", "y"]],
        pl.DataFrame(
            {name: list(values) for name, values in people(200)[["job", "smokes", "y"]].astype(str).items()}
        ),
        people(200, classes=8),
        people(20),
        people(200)[["age", "y"]].assign(same=1),
    ],
    ids=["numeric", "categorical", "many classes", "tiny", "constant"],
)
def test_every_shape_of_table_gets_a_truthful_report(table, first_trials):
    report = compare(table, label="y", seed=0).to_dict()
    check_truthful(report)
    assert sum(not entry["error"] for entry in report["methods"]) >= 4


@pytest.mark.parametrize(("column", "kind"), [("born", "category"), ("job", "datetime")])
def test_a_release_is_attacked_although_the_vote_mistook_a_type(
    column, kind, first_trials, monkeypatch, tmp_path
):
    people(300).to_csv(tmp_path / "people.csv", index=False)
    kinds = Election.kinds
    monkeypatch.setattr(Election, "kinds", lambda *given: kinds(*given) | {column: kind})
    report = compare(tmp_path / "people.csv", label="y", method="synthetic", seed=0).to_dict()
    check_truthful(report)
    assert report["methods"][0]["attacks"]


def test_a_method_that_cannot_run_says_why_and_the_others_go_on():
    report = compare(people(100)[["age", "y"]], label="y", method=["wavelet", "noise"], seed=0)
    methods = report.to_dict()["methods"]
    assert [entry["accuracy"] is None for entry in methods] == [True, True, False, False]
    assert "a wavelet needs at least two" in methods[0]["error"]
    assert "a wavelet needs at least two" in report.to_html()
    assert str(report).startswith("No method qualifies.")


@dataclass(frozen=True)
class Liar(Method):
    name = "liar"
    form = forms.NEW_ROWS
    epsilon: float = 1.0

    def protect(self, dataset, rng):
        rows, claim = dataset.collect()[1:], Guarantee("differential privacy", 1.0)
        return Protected([rows], len(rows), dataset.schema, dataset.target, claim, dataset.schema)


def test_a_new_method_is_attacked_by_its_form_and_not_taken_at_its_word(monkeypatch):
    monkeypatch.setitem(METHODS, "liar", Entry("", "", ()))
    monkeypatch.setattr(Entry, "load", lambda *_: Liar)
    report = compare(people(400), label="y", method="liar", seed=0).to_dict()
    assert set(report["methods"][0]["verdicts"].values()) == {"exposed"}
    assert report["recommended"] is None


def test_the_printed_command_makes_the_recommended_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people(300).rename(columns={"y": "-it's $y", "born": "born (day)"})
    table.to_csv("-my table.csv", header=False, index=False, encoding="gb18030")
    reading = {"columns": list(table), "drop": "born (day)", "encoding": "gb18030"}
    report = compare("-my table.csv", label="-it's $y", method="labels", hide="label", seed=7, **reading)
    command, best = report.to_dict()["command"], report.summary.recommended
    assert command in str(report)
    assert "--seed" not in command
    assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    manifest = load("release").manifest
    assert best.options.items() <= manifest.options.items()
    assert manifest.schema.names == ["age", "pay", "job", "smokes"]


def test_a_sensitive_column_must_be_hidden_too(first_trials):
    assert compare(people(200), label="y", method="groups", hide="label", sensitive="job").summary.hide == (
        "attributes",
        "label",
    )


def test_a_seed_repeats_the_run_in_any_process_and_a_label_may_be_an_array(first_trials, monkeypatch):
    table = people(150)[["age", "pay", "y"]]
    options = {"label": table["y"], "method": "anonymize", "seed": 3}
    here = compare(table[["age", "pay"]], **options)
    monkeypatch.setattr("veilfit.study.trials._PARALLEL_CELLS", 0)
    monkeypatch.setattr("veilfit.study.trials.thread_count", lambda: 2)
    assert compare(table[["age", "pay"]], **options).to_dict() == here.to_dict()


def test_a_large_table_is_sampled_and_unlabelled_rows_are_left_out(monkeypatch, first_pca):
    monkeypatch.setattr("veilfit.jobs.compare.MOST_ROWS", 200)
    table = people(3000)
    report = compare(table.assign(y=table["y"].mask(table.index % 2 == 0)), label="y", method="pca", seed=0)
    assert 70 < report.summary.members + report.summary.outsiders < 130
    assert "3,000 rows" in report.to_dict()["notes"][0]


def test_the_sample_is_uniform_over_batches(tmp_path):
    for part in range(20):
        lines = [f"{part * 100 + row};1,25;{row % 2}" for row in range(100)]
        (tmp_path / f"{part}.csv").write_text("\n".join(["n;dose;y", *lines]))
    source = open_source(tmp_path)
    batches, n_rows = draw(source, 300, np.random.default_rng(0))
    dataset = only(for_training(standing_in(source, batches), "y"), batches, np.ones(300, bool))
    rows = dataset.collect()
    assert (n_rows, rows["n"].nunique(), len(dataset.source.parts[0].cells)) == (2000, 300, 1)
    assert stats.chisquare(np.bincount(rows["n"] // 100)).pvalue > 0.01
    assert set(rows["dose"]) == {1.25}


def visits(n_people, each):
    """People who are easy to know again, and whose label nothing else predicts."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_people, 3)).round(3), columns=["a", "b", "c"])
    table = table.assign(id=np.arange(n_people), y=rng.integers(0, 2, n_people))
    return pd.concat([table] * each).sample(frac=1, random_state=0)


def test_no_one_is_tested_on_a_model_that_saw_them(first_pca):
    table = visits(150, 8)
    by_row = compare(table, label="y", drop="id", method="pca", seed=0).to_dict()
    assert '--person "id"' in by_row["notes"][0]
    by_person = compare(table, label="y", person="id", method="pca", seed=0)
    low, high = by_person.to_dict()["baseline"]["auc_interval"]
    assert low < 0.5 < high < by_row["baseline"]["auc"]
    assert high - low > 0.3  # Only 45 people are tested, in 360 rows.
    assert "--person id" in by_person.summary.outcomes[0].command
    assert "id" not in by_person.summary.columns


def test_a_sample_and_its_splits_keep_people_whole_and_test_them_all():
    sample = Sample.draw(open_source(visits(500, 4), person="id"), "y", 402, np.random.default_rng(0))
    assert sorted(sample.frame["a"].groupby(sample.persons).size()) == [2, *[4] * 100]
    splits = [sample.split(run) for run in range(4)]
    for split in [*splits, sample.thinned(splits[0], 200)]:
        inside, outside = (
            set(map(tuple, sample.rows(kept).to_numpy())) for kept in (split.members, split.held_out)
        )
        assert not inside & outside
        assert len(outside) / len(inside) == pytest.approx(3 / 7, abs=0.02)
    assert np.any([split.held_out for split in splits], axis=0).all()
    assert sample.source(splits[0].members).person == "id"


def test_a_column_of_many_categories_does_not_shrink_the_sample(monkeypatch, first_pca):
    monkeypatch.setattr("veilfit.study.trials._MOST_ENCODED", 1)
    monkeypatch.setattr("veilfit.tables.features.encoding.POOLED_CATEGORIES", 5)
    n = np.arange(3000)
    table = pd.DataFrame({"shop": [f"s{i % 1200}" for i in n], "x": np.sin(n), "y": n % 3 == 0})
    report = compare(table, label="y", method="pca", seed=0)
    check_truthful(report.to_dict())
    assert report.summary.members + report.summary.outsiders == 3000
    assert any("tried on 1,000 of them" in note for note in report.to_dict()["methods"][0]["notes"])


def test_shuffled_labels_get_no_recommendation(first_trials):
    table = people(400)[["age", "pay", "y"]]
    table["y"] = table["y"].sample(frac=1, random_state=0).array
    report = compare(table, label="y", method="synthetic", seed=0)
    assert all(map(report.summary.passes, report.summary.outcomes))
    assert report.to_dict()["recommended"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pcaa"}, 'Did you mean "pca"'),
        ({"hide": "labels"}, 'Did you mean "label"'),
        ({"hide": ()}, "at least one"),
        ({"sensitive": "wage"}, "--sensitive"),
        ({"seed": -1}, "--seed"),
        ({"label": "z"}, "--label"),
        ({}, "needs 10"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        compare(people(20 if options else 8)[["age", "y"]], **{"label": "y", **options})


def test_on_a_large_table_the_choice_is_repeated_and_a_private_model_stands_beside_it(monkeypatch):
    monkeypatch.setattr("veilfit.study.trials._LARGE", 0)
    table = people(1500)[["age", "smokes", "y"]]
    report = compare(table, label="y", method="labels", hide="label", max_epsilon=2).to_dict()
    (chosen,) = (entry for entry in report["methods"] if entry["recommended"])
    assert len(chosen["auc_runs"]) == 3
    assert max(entry["options"]["epsilon"] for entry in report["methods"]) == 2
    model = report["private_model"]
    assert model["auc"] == pytest.approx(report["baseline"]["auc"], abs=0.05)
    assert model["command"].startswith("veilfit train table.csv --label y --epsilon 1.0")
    assert f"scores {100 * model['auc']:.0f} in 100" in report["conclusion"][-1]
