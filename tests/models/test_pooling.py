"""Several sites. The labels follow a known model, so predictions are judged against its probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.learners.likelihoods.sites import SiteLabels

CLASSES = {"y": {"categories": ["no", "yes"]}}


def people(n_rows, seed, ages=(20, 90), wards=("North", "South", "East")):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": rng.integers(*ages, n_rows), "ward": rng.choice(wards, n_rows)})
    chances = expit((rows["age"] - 60) / 12 + 1.5 * (rows["ward"].str.lower() == "east"))
    return rows.assign(y=np.where(rng.random(n_rows) < chances, "yes", "no")), chances


def site(
    n_rows, seed, method="labels", *, columns=None, change=lambda rows: rows, epsilon=3, where=(), **options
):
    rows, schema = change(people(n_rows, seed, *where)[0]), {"columns": CLASSES | (columns or {})}
    return veilfit.protect(rows, label="y", method=method, epsilon=epsilon, schema=schema, **options)


EVERYONE, CHANCES = people(3000, 0)


def error(data, **options):
    return np.abs(veilfit.train(data, seed=0, **options).predict_proba(EVERYONE)[:, 1] - CHANCES).mean()


def test_unlike_sites_together_beat_each_alone(cli):
    sites = {
        "young": site(1500, 1, where=((20, 45), ("North", "East")), columns={"age": {"bounds": [20, 45]}}),
        "middle": site(
            1500, 2, where=((45, 65), ("SOUTH", "EAST")), epsilon=2, change=lambda t: t.iloc[:, ::-1]
        ),
        "old": site(1500, 3, where=((65, 90), ("north", "south")), columns={"age": {"missing": [999]}}),
    }
    for name, release in sites.items():
        release.save(name)
    said = cli("train", *sites, "--seed", 0, "-o", "model").output
    model = veilfit.load("model")
    assert model.schema["ward"].categories == ("East", "North", "SOUTH")
    assert (model.schema["age"].bounds, model.schema["age"].missing) == (None, ("999",))
    pooled = np.abs(model.predict_proba(EVERYONE)[:, 1] - CHANCES).mean()
    assert pooled < 0.035 < min(map(error, sites.values())) / 2
    assert model.guarantee == "label differential privacy"
    for name, release in sites.items():
        assert f"{name} (labels): {release.statement}" in said
        assert release.statement in model.statement
    assert "3 sites" in model.explain().to_html()


@pytest.mark.parametrize(
    ("method", "noisy"),
    [
        ("labels", {"epsilon": 0.05}),
        ("groups", {"epsilon": 0.05, "group_size": 4}),
        ("synthetic", {"epsilon": 0.3, "rows": 20_000}),
    ],
)
def test_a_site_that_knows_little_does_little_harm(method, noisy):
    columns = {"age": {"bounds": [20, 90]}, "ward": {"categories": ["North", "South", "East"]}}
    good = site(
        3000,
        1,
        method,
        columns=columns,
        **noisy | {"epsilon": 5} | ({"rows": 3000} if "rows" in noisy else {}),
    )
    poor = site(
        150 if method == "synthetic" else 3000, 2, method, columns=columns, where=((20, 55),), **noisy
    )
    assert error([good, poor]) < error(good) + 0.015


def test_synthetic_rows_join_randomised_labels_under_the_weaker_guarantee():
    model = veilfit.train([site(2000, 1, "synthetic"), site(2000, 2)], seed=0)
    assert np.abs(model.predict_proba(EVERYONE)[:, 1] - CHANCES).mean() < 0.04
    assert model.guarantee == "label differential privacy"


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_row_has_its_sites_likelihood(n_classes):
    rng = np.random.default_rng(0)
    codes, rates = rng.integers(n_classes, size=30), rng.choice([0, 0.1, 0.4], 30)
    logits = rng.normal(size=(30, 1 if n_classes == 2 else n_classes))
    odds = np.exp(np.hstack([0 * logits, logits]) if n_classes == 2 else logits)
    true = odds[np.arange(30), codes] / odds.sum(axis=1)
    expected = -np.log(true * (1 - rates) + (1 - true) * rates / (n_classes - 1))
    kept = rng.random(30) < 0.5
    np.testing.assert_allclose(
        SiteLabels.of(codes, n_classes, rates).take(kept).loss(logits[kept])[0], expected[kept]
    )


def test_categories_with_nothing_in_common_are_pointed_out():
    with pytest.warns(VeilfitWarning, match='category of "ward" in common'):
        veilfit.train([site(300, 1), site(300, 2, where=((20, 90), ("N", "S")))], classifier="logistic")


def test_what_cannot_be_pooled_is_named():
    first, rows = site(300, 1), people(300, 2)[0]
    renamed = veilfit.protect(rows.rename(columns={"y": "ill"}), label="ill", method="labels", epsilon=3)
    others = {
        '"dose", which Release 1 lacks': site(300, 2, change=lambda t: t.assign(dose=t["age"] % 3)),
        '"ward" is category in Release 1, but integer': site(
            300, 2, change=lambda t: t.assign(ward=t["age"] % 3)
        ),
        'label "y", but Release 2 has "ill"': renamed,
        'classes "no", "yes", but .*"maybe"': site(
            300, 2, columns={"y": {"categories": ["no", "yes", "maybe"]}}
        ),
        "Release 2 was made by pca": veilfit.protect(rows, label="y", method="pca"),
        "Release 2 was made by anonymize": veilfit.protect(rows, label="y", method="anonymize"),
        "by labels and Release 2 by groups": site(300, 2, "groups"),
        "the same release": first,
        "only releases": rows,
    }
    for cause, other in others.items():
        with pytest.raises(InputError, match=cause):
            veilfit.train([first, other])
    with pytest.raises(InputError, match="randomised alike"):
        veilfit.train([first, site(300, 2, epsilon=1)], classifier="logistic")
    assert veilfit.train([first, next(iter(others.values()))], drop="dose").schema.names == ["age", "ward"]
