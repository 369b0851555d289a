import pytest

import veilfit
from veilfit.errors import InputError
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases.budget_file import charge, check_charge
from veilfit.study.limits import Limits


def epsilons(limits, method="synthetic"):
    return [options.get("epsilon") for _, options in limits.trials([method])[0]]


def private(epsilon):
    return Guarantee("differential privacy", epsilon, 1e-6)


@pytest.mark.parametrize(
    ("most", "tried"), [(None, [1, 3, 0.3]), (2, [1, 2, 0.3]), (0.5, [0.5, 0.3]), (0.1, [0.1])]
)
def test_an_epsilon_above_the_limit_gives_way_to_the_limit(most, tried):
    assert epsilons(Limits(most, None, "y", None)) == tried


def test_a_budget_allows_all_that_it_has_left_and_no_more(tmp_path):
    veilfit.budget(path := tmp_path / "budget", epsilon=1.5)
    charge(path, "synthetic", private(1.2), "first", label="y", person=None)
    limits = Limits(None, path, "y", None)
    left = max(epsilons(limits))
    check_charge(path, "synthetic", private(left), label="y", person=None)
    with pytest.raises(InputError, match="would pass the limit"):
        check_charge(path, "synthetic", private(left + 0.01), label="y", person=None)
    trials, (note,) = limits.trials(["anonymize", "labels", "pca"])
    assert trials == [("pca", {"epsilon": min(left, 1)})]
    assert "anonymize, labels" in note
    with pytest.raises(InputError, match="No release fits the budget"):
        Limits(None, path, "y", "patient").trials(["synthetic"])


def test_compare_names_the_budget_in_its_command_and_charges_nothing(people, tmp_path):
    veilfit.budget(path := tmp_path / "budget", epsilon=0.25)
    positive = people["outcome"].iloc[0]
    report = veilfit.compare(people, label="outcome", method="labels", budget=path, positive=positive)
    (outcome,) = report.summary.outcomes
    assert "--epsilon 0.25" in outcome.command
    assert f"--budget {path}" in outcome.command
    assert report.to_dict()["positive"] == positive
    assert not veilfit.budget(path).releases
