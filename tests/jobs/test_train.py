import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.models.choice import Request
from veilfit.models.classifiers import LEARNERS
from veilfit.releases.forms import Form
from veilfit.tables.schema import Schema


@pytest.fixture(scope="module")
def new(make_people):
    return make_people(300, seed=1)


@pytest.mark.parametrize("classifier", LEARNERS)
def test_every_classifier_learns_a_mixed_table_and_survives_its_file(people, new, tmp_path, classifier):
    model = veilfit.train(people, label="outcome", classifier=classifier, seed=0)
    predicted = model.predict(new)
    assert (predicted == new["outcome"]).mean() > 0.8
    model.save(tmp_path / "model")
    loaded = veilfit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(new[new.columns[::-1]]), predicted)
    assert [loaded.predict(new[row : row + 1])[0] for row in range(5)] == predicted[:5].tolist()
    assert loaded.embeds_rows == (classifier in ("svm", "ball"))
    if classifier == "ball":
        with pytest.raises(InputError, match="gives no probabilities"):
            loaded.predict_proba(new)
    else:
        np.testing.assert_allclose(loaded.predict_proba(new).sum(axis=1), 1)


@pytest.mark.parametrize("classifier", ["boost", "linear", "svm", "bp", "ball", "proportion"])
def test_sparse_rows_with_labels_beside_them(classifier):
    labels = np.arange(200) % 2
    matrix = sparse.hstack([labels[:, None], sparse.random_array((200, 20), density=0.05, random_state=0)])
    model = veilfit.train(matrix, label=labels, classifier=classifier, seed=0)
    assert (model.predict(matrix) == labels).mean() > 0.9


@pytest.mark.parametrize("classifier", ["linear", "svm", "bp", "ball"])
def test_a_column_that_never_varied_in_training_has_no_say(people, new, classifier):
    """A small synthetic release holds such columns in place of those that it cannot afford."""
    flat = {"weight": 70.0, "ward": "Oncology", "admitted": None}
    model = veilfit.train(people[:150].assign(**flat), label="outcome", classifier=classifier, seed=0)
    new = new.assign(admitted=np.arange(len(new)))
    np.testing.assert_array_equal(model.predict(new), model.predict(new.assign(**flat)))


def test_a_seed_repeats_the_model(people, tmp_path):
    for name in "ab":
        veilfit.train(people, label="outcome", classifier="bp", seed=5).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_only_the_releases_own_key_is_taken(people, new):
    release, other = (veilfit.protect(rows, label="outcome", method="pca", seed=0) for rows in (people, new))
    model = veilfit.train(release, classifier="boost")
    with pytest.raises(InputError, match="Pass the release's --key"):
        model.predict(new)
    with pytest.raises(InputError, match="does not belong"):
        model.predict(new, other.key)
    np.testing.assert_array_equal(model.predict(release.key.transform(new)), model.predict(new, release.key))


@pytest.mark.parametrize(
    ("n_rows", "counts", "scores", "expected"),
    [
        (500, False, True, "svm"),
        (50_000, False, True, "boost"),
        (500, False, False, "boost"),
        (500, True, False, "proportion"),
    ],
)
def test_auto(n_rows, counts, scores, expected):
    preferred = "svm" if scores else "boost"
    assert (
        Request(form=Form("read labels", "", classifier=preferred))
        .learner(n_rows, Schema(()), counts=counts)
        .name
        == expected
    )


def test_a_release_too_large_is_refused_before_its_rows_are_read(people, tmp_path):
    veilfit.protect(people, label="outcome", method="pca").save(tmp_path / "r")
    manifest = tmp_path / "r" / "release.json"
    manifest.write_text(manifest.read_text().replace('"rows": 400', '"rows": 4000000'))
    with pytest.raises(InputError, match=r"svm takes up to 100,000 rows.*--classifier boost"):
        veilfit.train(tmp_path / "r", classifier="svm")
    with pytest.raises(InputError, match="400 rows instead of 4,000,000"):
        veilfit.train(tmp_path / "r", classifier="boost")


@pytest.fixture(scope="module")
def grouped(make_people):
    table = make_people(1200).assign(site=[f"{number // 8:03}" for number in range(1200)])
    return table, pd.crosstab(table["site"], table["outcome"])


def test_every_form_of_counts_gives_one_model(grouped, new, tmp_path):
    table, counts = grouped
    table.drop(columns="outcome").to_csv(tmp_path / "rows.csv", index=False)
    (counts[::-1] / 8 * 100).to_csv(tmp_path / "percent.csv", sep=";", decimal=",")
    forms = [counts, counts.stack().rename("n").reset_index(), tmp_path / "percent.csv"]
    models = [veilfit.train(tmp_path / "rows.csv", group_by="site", counts=form, seed=0) for form in forms]
    assert models[0].evaluate(new).accuracy > 0.85
    assert "predicting the overall rate" in models[0].notes[0]
    for model in models[1:]:
        np.testing.assert_allclose(model.predict_proba(new), models[0].predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("gap", [None, "NA", "unknown"])
def test_a_label_that_is_filled_in_for_some_rows(grouped, new, gap):
    """One group of everyone tells nothing but the overall rate, so the known labels must do the work."""
    table = grouped[0][:400].assign(site="all")
    counts = pd.crosstab(table["site"], table["outcome"])
    table["outcome"] = table["outcome"].where(table.index % 3 == 0, gap)
    model = veilfit.train(table, label="outcome", group_by="site", counts=counts, seed=0)
    assert model.evaluate(new).accuracy > 0.85


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda counts: counts.drop(index="007"), '"007"'),
        (lambda counts: counts.rename(index={"000": "north"}), '"north".*"000"'),
        (lambda counts: pd.concat([counts, counts[3:4]]), '"003"'),
        (lambda counts: counts.add(9 * (counts.index == "005"), axis=0), '"005"'),
        (lambda counts: counts / 10, '"other"'),
    ],
    ids=["no counts", "misspelt", "repeated", "too many", "short of one"],
)
def test_counts_that_do_not_match_the_rows(grouped, change, cause):
    table, counts = grouped
    with pytest.raises(InputError, match=cause):
        veilfit.train(table, drop="outcome", group_by="site", counts=change(counts))


def test_balls_say_when_groups_are_too_mixed(grouped):
    table = grouped[0][:400].assign(site=np.arange(400) % 20)
    counts = pd.crosstab(table["site"], table["outcome"])
    with pytest.warns(VeilfitWarning, match="mixed"):
        veilfit.train(table, drop="outcome", group_by="site", counts=counts, classifier="ball", seed=0)


def test_the_learner_is_told_a_releases_noise(people, monkeypatch):
    release = veilfit.protect(people, label="outcome", method="groups", group_size=8, epsilon=1)
    fit, seen = veilfit.ProportionClassifier.fit, []
    monkeypatch.setattr(
        veilfit.ProportionClassifier,
        "fit",
        lambda self, *a, **k: seen.append(self.noise_scale) or fit(self, *a, **k),
    )
    veilfit.train(release)
    assert seen == [release.manifest.details["noise_scale"]]


def test_counts_need_a_learner_of_counts(people):
    with pytest.raises(InputError, match="--classifier proportion or ball"):
        veilfit.train(veilfit.protect(people, label="outcome", method="groups"), classifier="svm")
