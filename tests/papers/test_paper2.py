import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import recall_score

from veilfit.papers import purity
from veilfit.papers.datasets import MEB_SETS
from veilfit.papers.meb_methods import FROM_CLOUDS, FROM_LABELS
from veilfit.papers.meb_protocol import Labelled, g_mean, hide, paper_gammas, split
from veilfit.papers.meb_published import published
from veilfit.papers.results import Result, find
from veilfit.papers.run import reproduce


def labelled(n_positive, n_negative, seed=0):
    X, y = make_blobs([n_negative, n_positive], centers=[[0, 0], [5, 5]], random_state=seed)
    return Labelled(X, 2 * y - 1)


def test_a_split_holds_out_30_per_cent_of_each_class_and_fills_gaps_from_training_rows():
    table = pd.DataFrame({"id": np.arange(150.0), "x": np.arange(150.0) ** 2, "label": [1] * 100 + [-1] * 50})
    table.loc[::5, "x"] = np.nan
    train, test = split(table, np.random.default_rng(0))
    assert (np.sum(test.y == 1), np.sum(test.y == -1)) == (30, 15)
    assert sorted([*train.X[:, 0], *test.X[:, 0]]) == list(range(150))
    median = np.median(train.X[train.X[:, 0] % 5 > 0, 1])
    assert median != table["x"].median()
    assert set(test.X[test.X[:, 0] % 5 == 0, 1]) == {median}


@given(n_positive=st.integers(40, 200), n_negative=st.integers(40, 200), tight=st.booleans())
def test_clouds_follow_the_protocol_and_show_only_counts(n_positive, n_negative, tight):
    train = labelled(n_positive, n_negative)
    clouded = hide(train, np.random.default_rng(0), tight=tight)
    truth, arguments = train.y[clouded.sources], clouded.arguments
    np.testing.assert_array_equal(clouded.X, train.X[clouded.sources])
    np.testing.assert_array_equal(arguments["y"].isna(), arguments["groups"].notna())
    np.testing.assert_array_equal(arguments["y"].dropna(), truth[~clouded.in_cloud])

    for label, size in ((1, n_positive), (-1, n_negative)):
        cloud = clouded.in_cloud & (clouded.leaders == label)
        known, hidden = ~clouded.in_cloud & (truth == label), cloud & (truth == label)
        assert clouded.counts.loc[label].to_dict() == pd.Series(truth[cloud]).value_counts().to_dict()
        assert hidden.sum() + known.sum() == size
        assert hidden.sum() == pytest.approx(size * 5 / 7, abs=0.5)
        assert hidden.sum() == pytest.approx(0.85 * cloud.sum(), abs=0.5)
        distances = np.linalg.norm(clouded.X - train.X[train.y == label].mean(axis=0), axis=1)
        assert (distances[hidden].max() <= distances[known].min()) == tight


def test_g_is_the_geometric_mean_of_the_recalls():
    truth, predicted = np.random.default_rng(0).choice([-1, 1], (2, 99), p=[0.3, 0.7])
    recalls = recall_score(truth, predicted, average=None)
    assert g_mean(truth, predicted) == pytest.approx(100 * np.sqrt(recalls.prod()))


def test_the_grid_is_the_papers():
    widths = 1 / paper_gammas(np.array([[3.0, 4.0], [0.0, 3.0]]))
    assert widths.tolist() == [128, 64, 32, 16, 8, 4, 2, 1, 0.5, 0.25, 0.125]


@pytest.mark.parametrize("method", ["tight", "loose"])
def test_the_published_columns_average_85_1(method):
    assert np.mean([published(name, method, "g_mean") for name in MEB_SETS]) == pytest.approx(85.1, abs=0.05)


@pytest.mark.parametrize("method", [*FROM_LABELS, *FROM_CLOUDS])
def test_every_method_learns_two_distant_classes_of_unequal_size(method):
    train, test = labelled(105, 35), labelled(100, 100, seed=1)
    if method in FROM_LABELS:
        model = FROM_LABELS[method](train)
    else:
        model = FROM_CLOUDS[method](hide(train, np.random.default_rng(0), tight=False))
    assert g_mean(test.y, model.predict(test.X)) > 85


@pytest.mark.parametrize(("share", "hidden"), [(0.1, 3), (0.5, 30), (0.9, 270)])
def test_a_purity_draw_has_the_papers_counts(share, hidden):
    draw = purity._generate(share, np.random.default_rng(0))
    member = np.linalg.norm(draw.X, axis=1) <= 1
    assert pd.crosstab(draw.cloud, member).to_numpy().tolist() == [[0, 70], [30, hidden]]
    assert draw.purity == pytest.approx(member[draw.cloud].mean())


def check_files(folder, experiment, results, shown):
    assert [Result(**entry) for entry in json.loads((folder / "results.json").read_text())] == results
    assert len({(result.dataset, result.method, result.metric) for result in results}) == len(results)
    page = (folder / f"{experiment}.md").read_text(encoding="utf-8")
    assert str(shown) in page
    assert page.count(".png)") == sum(f"({image.name})" in page for image in folder.glob("*.png")) > 0


def test_a_quick_table_2(data_dir, tmp_path):
    results = reproduce("meb", tmp_path, data=data_dir, quick=True)
    tight = find(results, dataset="wine", method="tight", metric="g_mean")
    assert tight.paper == 88.72
    assert tight.value > 75
    with_paper = {result.method for result in results if result.paper is not None}
    assert with_paper == {"tight", "loose", "fkhp", "nu_svc"}
    check_files(tmp_path, "meb", results, tight)


def test_a_quick_purity_run_needs_no_data(tmp_path):
    results = reproduce("purity", tmp_path, quick=True)
    plain, calibrated = (
        find(results, dataset="p=0.8", method=method, metric="g_mean")
        for method in ("uncalibrated", "calibrated")
    )
    assert calibrated.value > plain.value
    check_files(tmp_path, "purity", results, calibrated)
