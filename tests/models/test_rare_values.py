import zipfile

import numpy as np
import pandas as pd
import pytest

import veilfit

NOTES = [f"told nurse about matter {number:03}" for number in range(30)]


def stored_notes(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    return [note for note in (*NOTES, "no remarks") if note.encode() in content]


@pytest.mark.parametrize("route", ["table", "anonymize"])
def test_a_model_stores_no_value_that_few_rows_have(route, people, tmp_path):
    people["notes"] = [*NOTES, *NOTES[:10], *["no remarks"] * 360]
    if route == "anonymize":
        release = veilfit.protect(
            people, label="outcome", method="anonymize", quasi=["age", "ward"], keep="notes"
        )
        model, key = veilfit.train(release, classifier="c45"), release.key
    else:
        model, key = veilfit.train(people, label="outcome", classifier="linear", keep="notes"), None
    assert stored_notes(model, tmp_path / "model") == ["no remarks"]
    assert "30 values" in model.notes[-1]
    assert np.mean(veilfit.load(tmp_path / "model").predict(people, key) == people["outcome"]) > 0.75


@pytest.mark.parametrize("classifier", ["linear", "boost", "c45", "svm"])
def test_a_column_may_lose_all_its_values(classifier, people, tmp_path):
    rows = people[:60].assign(notes=[*NOTES, *[None] * 30])
    model = veilfit.train(
        rows,
        label="outcome",
        classifier=classifier,
        keep="notes",
        schema={"columns": {"notes": {"type": "category"}}},
    )
    assert stored_notes(model, tmp_path / "model") == []
    assert veilfit.load(tmp_path / "model").evaluate(rows).accuracy > 0.75


def test_a_small_table_keeps_a_value_that_two_rows_have():
    table = pd.DataFrame({"sky": ["sun"] * 10 + ["fog"] * 2, "play": ["yes"] * 10 + ["no"] * 2})
    assert veilfit.train(table, label="play", classifier="c45").evaluate(table).accuracy == 1
