import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from veilfit import InputError, VeilfitWarning, audit, protect

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.VeilfitWarning")
EXPOSED, CLEAN, UNSURE = ([word] * 3 for word in ("exposed", "no_leak_found", "inconclusive"))


def people(n, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n)
    return pd.DataFrame(
        {
            "age": age,
            "pay": np.round(age * rng.gamma(4, size=n), 2),
            "job": np.array(["nurse", "clerk", "baker", "judge", "cook"])[age // 20 + rng.integers(0, 2, n)],
            "sex": rng.choice(["f", "m"], n),
            "weight": np.round(rng.normal(70, 10, n), 3),
            "ill": np.where(age + rng.normal(0, 10, n) > 55, "yes", "no"),
        }
    )


ORIGINAL, CONTROL, FRESH = (people(900, seed) for seed in range(3))


@pytest.fixture(autouse=True)
def no_svm(monkeypatch, quick_baselines):
    monkeypatch.setattr("veilfit.study.bench._SVM_WORK", 0)


def audited(release, original=ORIGINAL, control=CONTROL, **options):
    return audit(release, original=original, control=control, label="ill", seed=0, **options)


def found(*arguments, **options):
    return audited(*arguments, **options).to_dict()["methods"][0]


def words(*arguments, **options):
    return list(found(*arguments, **options)["verdicts"].values())


def released(method, folder=None, **options):
    release = protect(ORIGINAL, label="ill", method=method, seed=0, **options)
    if folder:
        release.save(folder)
    return release


def test_a_copy_is_exposed_and_a_fresh_sample_is_not():
    assert words(pa.table(ORIGINAL.sample(frac=1, random_state=0))) == EXPOSED
    assert words(ORIGINAL[:-1]) == EXPOSED
    report = audited(FRESH).to_dict()
    assert list(report["methods"][0]["verdicts"].values()) == CLEAN
    assert report["methods"][0]["accuracy"] > report["majority_accuracy"] + 0.1


def test_a_copy_is_exposed_even_where_every_row_has_a_double():
    original, control, fresh = (table[["job", "sex", "ill"]] for table in (ORIGINAL, CONTROL, FRESH))
    assert words(original, original, control) == EXPOSED
    assert words(fresh, original, control) == UNSURE


def test_a_label_that_anyone_can_predict_is_exposed_only_with_its_row():
    original, control, fresh = (t.assign(ill=t["sex"]) for t in (ORIGINAL, CONTROL, FRESH))
    assert words(original.round(1), original, control) == EXPOSED
    assert words(fresh, original, control) == CLEAN


def test_a_poor_control_never_passes():
    assert words(FRESH, control=CONTROL[:15]) == UNSURE
    assert "no_leak_found" not in words(ORIGINAL[:-1], original=CONTROL, control=ORIGINAL)
    with pytest.warns(VeilfitWarning, match="not from the same population"):
        assert words(FRESH, control=CONTROL[CONTROL["age"] > 50]) == UNSURE
    with pytest.warns(VeilfitWarning, match="overlaps"):
        assert words(ORIGINAL[:-1], control=ORIGINAL) == UNSURE


def test_rows_of_the_original_are_taken_out_of_the_control():
    with pytest.warns(VeilfitWarning, match="overlaps the original: 50%"):
        attacks = found(ORIGINAL[:-1], control=pd.concat([ORIGINAL, CONTROL]))["attacks"]
    assert [a["control"] for a in attacks if a["measure"] == "whole row copied"] == [0]


def test_categories_that_only_the_control_has_do_not_set_it_apart():
    def with_towns(table, seed):
        return table.assign(town=[f"t{n}" for n in np.random.default_rng(seed).zipf(1.3, len(table))])

    assert words(with_towns(FRESH, 0), with_towns(ORIGINAL, 1), with_towns(CONTROL, 2)) == CLEAN


def test_what_the_attacks_cannot_use_never_passes():
    def banded(table):
        return table.assign(age=[f"[{age // 10 * 10}, {age // 10 * 10 + 10})" for age in table["age"]])

    assert words(banded(ORIGINAL)) == EXPOSED
    assert words(banded(FRESH)) == UNSURE
    assert words(FRESH.assign(job=FRESH["job"].str[::-1])) == UNSURE
    assert words(FRESH.assign(number=range(900))) == UNSURE


def test_unfiltered_noise_has_the_published_width():
    original = people(1500, 5)
    release = protect(original, label="ill", method="noise", sigma=0.5, seed=0)
    widths = (
        pd.DataFrame(found(release, original)["widths"]).groupby(["threat", "confidence"])["width"].mean()
    )
    assert widths["key", 0.5] == pytest.approx(1.35 * 0.5, rel=0.05)
    assert widths["key", 0.95] == pytest.approx(3.92 * 0.5, rel=0.05)
    assert widths["population", 0.5] < 0.95 * widths["key", 0.5]


@pytest.mark.parametrize("method", ["pca", "wavelet", "anonymize"])
def test_a_missing_key_is_rebuilt(method, tmp_path):
    released(method, tmp_path / "release", **{"l": 1} if method == "anonymize" else {})
    given, rebuilt = (found(tmp_path / "release", key=key) for key in (tmp_path / "release.key", None))
    assert list(given["verdicts"].values()) == EXPOSED
    assert rebuilt == given


def test_the_wrong_original_never_passes(tmp_path):
    released("pca", tmp_path / "release")
    for key in (tmp_path / "release.key", None):
        assert "no_leak_found" not in words(tmp_path / "release", FRESH, key=key)
    assert found(tmp_path / "release", FRESH)["accuracy"] is None


def test_groups_publish_the_attributes():
    assert words(released("groups", group_size=100)) == ["exposed", "no_leak_found", "exposed"]
    assert words(released("groups", group_size=2)) == EXPOSED
    assert words(released("groups", epsilon=1)) == ["exposed", "guaranteed", "exposed"]
    assert words(released("groups", group_size=2, epsilon=1000)) == EXPOSED


def test_exact_counts_do_not_pass_as_private(tmp_path):
    released("groups", tmp_path / "release", group_size=30)
    manifest = json.loads((tmp_path / "release/release.json").read_text())
    manifest["guarantee"], manifest["options"]["epsilon"] = "label differential privacy", 1
    manifest["details"]["noise_scale"] = 2.8
    (tmp_path / "release/release.json").write_text(json.dumps(manifest))
    assert words(tmp_path / "release")[1] == "inconclusive"


def test_unchanged_columns_of_a_generalised_release_are_exposed():
    result = found(released("anonymize", k=100, l=2, quasi=["age", "job"]))
    assert list(result["verdicts"].values()) == EXPOSED
    assert max(a["success"] for a in result["attacks"] if a["column"] == "pay") == 1


def forge(folder, rows):
    """Replace a release's rows, and its checksum too: a release is not signed."""
    rows.to_csv(folder / "data.csv", index=False)
    manifest = json.loads((folder / "release.json").read_text(encoding="utf-8"))
    manifest["sha256"]["data.csv"] = hashlib.sha256((folder / "data.csv").read_bytes()).hexdigest()
    (folder / "release.json").write_text(json.dumps(manifest))


def test_a_file_only_claims_its_guarantee(tmp_path):
    folder = tmp_path / "release"
    assert "claim" not in str(audited(released("synthetic", folder, rows=900)))
    report = audited(folder)
    assert set(report.to_dict()["methods"][0]["verdicts"].values()) == {"guaranteed"}
    assert "claim in release.json" in " ".join(str(report).split())
    forge(folder, pd.concat([ORIGINAL[:200], FRESH[200:]]))
    forged = found(folder)
    assert list(forged["verdicts"].values()) == EXPOSED
    assert "void" in forged["notes"][0]


def test_reading_options_apply_where_they_are_needed(tmp_path):
    original, control = (t.assign(job=t["job"] + "é", id=range(900)) for t in (ORIGINAL, CONTROL))
    for name, table in {"original": original, "control": control}.items():
        table.to_csv(tmp_path / name, header=False, index=False, encoding="cp1252")
    original.drop(columns="id").to_csv(tmp_path / "copy.csv", index=False)
    paths = (tmp_path / name for name in ("copy.csv", "original", "control"))
    assert "is a copy" in str(audited(*paths, columns=list(original), encoding="cp1252", drop="id"))


def test_every_released_row_is_searched_when_the_original_is_sampled(monkeypatch):
    monkeypatch.setattr("veilfit.study.audited._MOST_ROWS", 100)
    monkeypatch.setattr("veilfit.study.audited._CENSUS_CELLS", 500)
    attacks = found(pd.concat([FRESH, ORIGINAL]))["attacks"]
    assert [a["success"] for a in attacks if a["measure"] == "whole row copied"] == [1]


def test_mistakes():
    release = released("pca")
    with pytest.raises(InputError, match="does not belong"):
        audited(release, key=released("wavelet").key)
    with pytest.raises(InputError, match="--key goes with"):
        audited(FRESH, key=release.key)
    with pytest.raises(InputError, match="label is"):
        audit(release, original=ORIGINAL, control=CONTROL, label="sex")
    with pytest.raises(InputError, match="which the original lacks"):
        audited(release, drop="pay")
    with pytest.raises(InputError, match='lacks the column "pay"'):
        audited(FRESH, control=CONTROL.drop(columns="pay"))
    with pytest.raises(InputError, match="Spell them alike"):
        audited(FRESH, control=CONTROL.assign(ill=CONTROL["ill"] + "."))
    with pytest.raises(InputError, match="no rows"):
        audited(FRESH, control=CONTROL[:0])
    with pytest.raises(InputError, match="--sensitive"):
        audited(FRESH, sensitive="wage")


def test_pca_gives_away_sex_and_occupation_on_adult(adult):
    train, test = adult[0][:9000], adult[1][:8000]
    release = protect(train, label="income", method="pca", seed=0)
    report = audit(release, original=train, control=test, label="income", seed=0)
    result = report.to_dict()["methods"][0]
    rates = {
        (a["threat"], a["column"]): a["success"] for a in result["attacks"] if a["risk"] == "reconstruction"
    }
    for threat in ("key", "known_rows", "population"):
        assert min(rates[threat, "sex"], rates[threat, "occupation"]) >= 0.9


def test_people_with_no_label_are_not_called_safe():
    original = ORIGINAL.assign(ill=ORIGINAL["ill"].where(ORIGINAL.index >= 50))
    assert words(pd.concat([FRESH, original[:50]]), original) == UNSURE


def test_real_codes_among_fresh_rows_show_who_is_in_the_table():
    def coded(table, letter):
        return table.assign(code=[f"{letter}{number}" for number in range(len(table))])

    tables = coded(FRESH, "A"), coded(ORIGINAL, "A"), coded(CONTROL, "B")
    checks = found(*tables, schema={"columns": {"code": {"type": "category"}}})["attacks"]
    assert [check["success"] for check in checks if check["measure"] == "AUC by exact values"] > [0.8]


def test_attributes_that_amount_to_the_label_are_pointed_out():
    original, control = (table.assign(drug=table["ill"]) for table in (ORIGINAL, CONTROL))
    schema = {"columns": {"ill": {"categories": ["no", "yes"]}}}
    # The counts teach nothing.
    release = protect(original, label="ill", method="groups", epsilon=0.05, schema=schema)
    assert "alone give the label away" in " ".join(str(audited(release, original, control)).split())
    assert "alone give" not in " ".join(str(audited(released("groups", epsilon=1))).split())


def test_randomised_labels_are_held_to_their_epsilon(tmp_path):
    schema, folder = {"columns": {"ill": {"categories": ["no", "yes"]}}}, tmp_path / "release"
    protect(ORIGINAL, label="ill", method="labels", epsilon=1, schema=schema).save(folder)
    assert words(folder) == ["exposed", "guaranteed", "exposed"]
    forge(folder, ORIGINAL)
    assert "100% of its labels are true" in " ".join(str(audited(folder)).split())


def test_people_in_both_tables_leave_the_control():
    original, control = ORIGINAL[:200].assign(id=np.arange(200) // 2), CONTROL[:200].assign(id=range(90, 290))
    with pytest.warns(VeilfitWarning, match="shares 10 ids"):
        (outcome,) = audited(FRESH[:200], original, control, person="id").summary.outcomes
    counts = {(a.check.outcome.members, a.check.outcome.controls) for a in outcome.assessment.attacks}
    assert counts == {(100, 190)}
    with pytest.raises(InputError, match="ids of their own"):
        audited(FRESH, original, control[:10], person="id")


def test_new_scores_pass_until_peoples_own_are_among_them(tmp_path):
    folder, key = tmp_path / "release", tmp_path / "release.key"
    release = protect(ORIGINAL, label="ill", method="pca", epsilon=3, rows=900)
    release.save(folder)
    assert {attack["threat"] for attack in found(release)["attacks"]} == {"key", "known_rows", "population"}
    assert words(folder) == UNSURE
    own = release.key.transform(ORIGINAL[:300]).assign(ill=ORIGINAL["ill"][:300])
    forge(folder, pd.concat([own, release.table[300:]]))
    assert words(folder, key=key)[::2] == ["exposed", "exposed"]
