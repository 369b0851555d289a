"""A number as the label is refused, until cuts make classes of it."""

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit import InputError
from veilfit.tables.reading import training_rows
from veilfit.tables.source import open_source

RNG = np.random.default_rng(0)
N = 4000
AGE = RNG.integers(18, 90, N)
STAY = RNG.negative_binomial(1, 8 / AGE)
CUTS = {"columns": {"y": {"cuts": [3, 7], "missing": [999]}}}
CLASSES = ["under 3", "3 to under 7", "7 or more"]
QUANTITIES = {"count": STAY, "income": RNG.lognormal(10, 1, N).round(2), "age": AGE}


def classes(cells, **known):
    source = open_source({"x": [1, 2] * (len(cells) // 2), "y": cells}, schema={"columns": {"y": known}})
    return training_rows(source, "y").collect().y.tolist()


@pytest.mark.parametrize("cells", [*QUANTITIES.values(), RNG.poisson(4, N)], ids=[*QUANTITIES, "small count"])
@pytest.mark.parametrize("known", [{}, {"type": "number"}])
def test_a_count_or_a_measurement_is_refused(cells, known):
    with pytest.raises(InputError, match="cuts"):
        classes(cells, **known)


def test_numbers_that_stand_for_classes_are_not():
    for cells in (RNG.integers(0, 100, N), RNG.choice([-1, 0.5, 250], N), RNG.choice(np.arange(5, 80, 5), N)):
        assert len(set(classes(cells))) == len(set(cells))
    assert len(set(classes(AGE, categories=list(range(18, 90))))) == 72


@pytest.mark.parametrize("method", ["synthetic", "labels"])
@pytest.mark.parametrize("name", QUANTITIES)
def test_under_a_guarantee_noisy_counts_refuse_it(method, name):
    with pytest.raises(InputError, match="cuts"):
        veilfit.protect({"x": RNG.integers(0, 3, N), "y": QUANTITIES[name]}, label="y", method=method)


def test_a_value_on_a_cut_is_above_it_and_a_cell_may_name_its_class():
    cells = ["2,9", "3", "6,99", "7", "999", "7 or more"]
    assert classes(cells, **CUTS["columns"]["y"]) == [*CLASSES[:2], *CLASSES[1:], CLASSES[2]]
    with pytest.raises(InputError, match="holds text"):
        classes(["1", "8", "9", "long"], cuts=[3])


@pytest.mark.parametrize("method", ["synthetic", "labels", "pca"])
def test_the_model_of_a_release_cuts_new_labels_as_the_owner_did(tmp_path, method):
    stay = np.where(np.arange(N) < 100, 999, STAY)
    pd.DataFrame({"age": AGE, "y": stay}).to_csv(path := tmp_path / "t.csv", index=False)
    release = veilfit.protect(path, label="y", method=method, schema=CUTS)
    release.save(tmp_path / "release")
    veilfit.train(tmp_path / "release", classifier="linear").save(tmp_path / "m")
    model = veilfit.load(tmp_path / "m")
    assert list(model.classes) == CLASSES
    expected = np.array(CLASSES)[np.digitize(STAY, [3, 7])] == model.predict(path, key=release.key)
    assert model.evaluate(path, key=release.key).accuracy == pytest.approx(expected[100:].mean())


def test_a_release_that_lacks_a_class_says_so(tmp_path):
    labels = np.where(np.arange(N) < 1000, [f"rare {n}" for n in range(N)], RNG.choice(["a", "b"], N))
    for known, lacks in (({}, True), ({"categories": ["a", "b"]}, False)):
        release = veilfit.protect(
            {"x": AGE, "y": labels}, label="y", method="labels", schema={"columns": {"y": known}}
        )
        release.save(tmp_path / "release", force=True)
        assert ("too rare to be named" in (tmp_path / "release" / "README.md").read_text()) == lacks


def test_na_is_no_class_unless_it_is_one_of_some_codes():
    assert classes(["yes", "NA", "no", "no"]) == ["yes", "no", "no"]
    assert classes(["EU", "NA", "AS", "NA"]) == ["EU", "NA", "AS", "NA"]
    release = veilfit.protect({"x": AGE, "y": RNG.choice(["yes", "no", "NA"], N)}, label="y", method="labels")
    assert set(release.table.y) == {"yes", "no"}
