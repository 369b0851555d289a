from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from veilfit import InputError, audit, protect, train
from veilfit.tables.schema import Schema

pytestmark = [
    pytest.mark.filterwarnings("ignore::veilfit.VeilfitWarning"),
    pytest.mark.usefixtures("quick_baselines"),
]


def people(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    ill = table["a"] + rng.normal(0, 3, n) > 0
    return table.assign(ward=rng.choice(["east", "west"], n), ill=np.where(ill, "yes", "no"))


ORIGINAL, CONTROL, FRESH = (people(200, seed) for seed in range(3))


def audited(model, original=ORIGINAL, control=CONTROL, **options):
    return audit(model, original=original, control=control, label="ill", seed=0, **options)


def found(*arguments, **options):
    return audited(*arguments, **options).to_dict()["methods"][0]


def test_membership_is_read_from_confidence_as_scikit_learn_scores_it(tmp_path):
    model = train(ORIGINAL, label="ill", classifier="boost", seed=0)
    model.save(tmp_path / "model")
    both = pd.concat([ORIGINAL, CONTROL])
    own = model.predict_proba(both)[np.arange(400), (both["ill"] == "yes").astype(int)]
    (attack,) = [a for a in found(tmp_path / "model")["attacks"] if a["measure"] == "AUC, by confidence"]
    assert attack["success"] == pytest.approx(roc_auc_score(np.arange(400) < 200, own))


@pytest.mark.parametrize("classifier", ["svm", "ball"])
def test_stored_rows_expose_their_owners_and_no_one_else(classifier):
    model = train(ORIGINAL[:100], label="ill", classifier=classifier, seed=0)
    assert "rows of the original, each with its label" in " ".join(str(audited(model)).split())
    assert "exposed" not in found(model, FRESH)["verdicts"].values()


def test_a_model_of_scores_is_attacked_through_its_key():
    release = protect(ORIGINAL[:100], label="ill", method="pca", seed=0)
    model = train(release, classifier="svm", seed=0)
    assert set(found(model, ORIGINAL[:100], key=release.key)["verdicts"].values()) == {"exposed"}
    assert set(found(model)["verdicts"].values()) == {"inconclusive"}
    with pytest.raises(InputError, match="does not belong"):
        audited(model, key=protect(FRESH, label="ill", method="pca").key)


def test_values_of_one_person_are_found_in_the_file():
    def noted(table, letter):
        return table.assign(ward=[f"{letter}{n}" if n < 6 else ward for n, ward in enumerate(table["ward"])])

    model = train(ORIGINAL, label="ill", classifier="boost")
    ward = model.schema["ward"]
    holding = replace(ward, categories=(*ward.categories, *(f"a{n}" for n in range(6))))
    schema = Schema(tuple(holding if column is ward else column for column in model.schema))
    tables = noted(ORIGINAL, "a"), noted(CONTROL, "b")
    assert 'holds 6 values of "ward"' in " ".join(
        str(audited(replace(model, schema=schema), *tables)).split()
    )
    assert "only one member" not in " ".join(str(audited(model, *tables)).split())


def test_a_private_models_claim_is_only_ever_a_claim(tmp_path):
    original, control = people(1500, 5), people(1500, 6)
    private = train(original, label="ill", epsilon=0.5)
    private.save(tmp_path / "private")
    report = audited(tmp_path / "private", original, control)
    entry = report.to_dict()["methods"][0]
    assert (entry["guarantee"], entry["options"]["epsilon"]) == ("differential privacy", 0.5)
    assert len(entry["attacks"]) > 5
    assert "is a claim in the model's file" in " ".join(entry["notes"])
    assert "exposed" not in entry["verdicts"].values()

    leaky = train(ORIGINAL, label="ill", classifier="svm", seed=0)
    forged = replace(leaky, claim=private.claim, guarantee=private.guarantee, statement=private.statement)
    forged.save(tmp_path / "forged")
    entry = found(tmp_path / "forged")
    assert set(entry["verdicts"].values()) == {"exposed"}
    assert "The model gives away more than its stated guarantee" in " ".join(entry["notes"])
