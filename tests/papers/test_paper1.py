import json

import numpy as np
import pandas as pd
import pytest

from veilfit import InputError
from veilfit.papers import adult, kdd99
from veilfit.papers.datasets import load_adult, load_kdd99
from veilfit.papers.results import Result, find
from veilfit.papers.run import reproduce


def test_adults_draws_are_complete_rows_that_never_overlap(data_dir):
    draws = adult.draw_rows(load_adult(data_dir), adult.FULL, seed=0)
    assert {(len(draw.training), len(draw.test)) for draw in draws} == {(6000, 3000)}
    rows = pd.concat(part for draw in draws for part in (draw.training, draw.test))
    assert rows.index.is_unique
    assert rows.notna().all(axis=None)


def test_every_component_recovers_everything_and_one_component_little(data_dir):
    rows = load_adult(data_dir).dropna()[:500]
    assert set(adult.recovered(rows, threshold=1).values()) == {100}
    assert adult.recovered(rows, threshold=0.01)["recovered_occupation"] < 30
    assert adult.guessed(rows)["recovered_sex"] == pytest.approx(100 * (rows["sex"] == "Male").mean())


def test_kdd99s_draws_follow_table_3_and_are_scaled_by_training_rows_alone(data_dir):
    table = load_kdd99(data_dir)
    assert table["label"].value_counts().tolist() == [391_458, 97_278, 4_107, 1_126, 52]
    draw = kdd99.draw_rows(table, kdd99.TABLE_3, np.random.default_rng(0))
    assert (len(draw.training), len(draw.test)) == (5530, 5970)
    assert draw.training.index.intersection(draw.test.index).empty
    assert set(draw.training.drop(columns="label").max().round(12)) == {0, 1}
    assert draw.test.drop(columns="label").max(axis=None) > 1


@pytest.mark.parametrize(("experiment", "method", "least"), [("adult", "svm_pca", 70), ("kdd99", "pca", 75)])
def test_a_quick_run_writes_results_tables_and_figures(data_dir, tmp_path, experiment, method, least):
    results = reproduce(experiment, tmp_path, data=data_dir, quick=True)
    assert [Result(**entry) for entry in json.loads((tmp_path / "results.json").read_text())] == results
    assert len({(result.dataset, result.method, result.metric) for result in results}) == len(results)
    accuracy = find(results, dataset=experiment, method=method, metric="accuracy")
    assert accuracy.value > least
    page = (tmp_path / f"{experiment}.md").read_text(encoding="utf-8")
    assert str(accuracy) in page
    private = find(
        results, dataset=experiment, method=method.replace("pca", "private_pca"), metric="accuracy"
    )
    assert any("pca --epsilon 1 |" in row and f"| {private} |" in row for row in page.splitlines())
    alone = find(results, dataset=experiment, method="private_model", metric="accuracy")
    assert any("train --epsilon 1 |" in row and f"| {alone} |" in row for row in page.splitlines())
    assert page.count(".png)") == sum(f"({image.name})" in page for image in tmp_path.glob("*.png")) > 0
    if experiment == "kdd99":
        assert find(results, dataset="kdd99", method="wavelet", metric="recall_u2r").paper == 45
        assert find(results, dataset="kdd99_distinct", metric="test_rows_seen").value == 0


def test_mistakes_are_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match='Did you mean "kdd99"'):
        reproduce("kdd", tmp_path, data=tmp_path)
    with pytest.raises(InputError, match=r"adult\.data\.gz.*wine\.csv"):
        reproduce("all", tmp_path, data=tmp_path)
    assert not list(tmp_path.iterdir())
