"""The checks of effects and risks: what they catch, and how seldom they cry wolf."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special

import veilfit
from veilfit.study.effects import EffectCheck
from veilfit.study.fidelity import FidelityCheck
from veilfit.study.real_rows import RealRows, Side
from veilfit.study.risks import check_risks
from veilfit.tables.schema import Column, Schema

WARDS = ("east", "north", "west")
SCHEMA = Schema(
    (
        Column("age", "integer"),
        Column("stroke", "integer"),
        Column("ward", "category", WARDS),
        Column("died", "category", ("no", "yes")),
    )
)


def risks(rows, stroke=0.4):
    logits = (rows["age"] - 85) / 15 + stroke * rows["stroke"] + 0.5 * (rows["ward"] == "west")
    return special.expit(np.outer(logits, [-1, 1]))


def patients(n, rng, stroke=0.4):
    rows = pd.DataFrame({"age": rng.integers(20, 90, n)})
    rows["stroke"] = (rng.random(n) < rows["age"] / 400).astype(int)
    rows["ward"] = pd.Categorical(rng.choice(WARDS, n, p=[0.2, 0.5, 0.3]), WARDS)
    return rows.assign(
        died=pd.Categorical.from_codes((rng.random(n) < risks(rows, stroke)[:, 1]) * 1, ["no", "yes"])
    )


def real_rows(n, rng):
    return RealRows(
        SCHEMA, Side.of(patients(n, rng), None, None), Side.of(patients(n // 2, rng), None, None), None
    )


def test_only_the_inflated_ratio_is_marked_and_the_ratios_equal_statsmodels():
    rng = np.random.default_rng(0)
    real, released = real_rows(4000, rng), patients(4000, rng, stroke=1.5)
    found = EffectCheck(real).effects(released)
    assert [(each.column, each.level) for each in found if each.misstated] == [("stroke", None)]
    for rows, ours in ((real.members.rows, [e.real for e in found]), (released, [e.released for e in found])):
        design = pd.get_dummies(rows[["age", "stroke", "ward"]], dtype=float).drop(columns="ward_north")
        reference = sm.Logit(rows["died"] == "yes", sm.add_constant(design)).fit()
        np.testing.assert_allclose(np.log(ours), reference.params[1:], atol=1e-6)


def test_a_column_that_the_release_holds_constant_loses_its_effect():
    rng = np.random.default_rng(0)
    age, *_ = EffectCheck(real_rows(2000, rng)).effects(patients(2000, rng).assign(age=50))
    assert (age.released, age.misstated) == (None, True)


def test_a_second_real_sample_and_the_true_risks_are_seldom_marked():
    rng, marked = np.random.default_rng(0), 0
    for _ in range(40):
        real = real_rows(1000, rng)
        effects = EffectCheck(real).effects(patients(400, rng))
        marked += any(each.misstated for each in effects) or bool(check_risks(real, risks, 1000).misstated)
    assert marked <= 2


def test_a_subgroups_wrong_risk_is_found_though_the_mean_is_nearly_right():
    real = real_rows(8000, np.random.default_rng(0))
    found = check_risks(real, lambda rows: risks(rows, stroke=1.2), 8000)
    worst, everyone = found.misstated[0], pd.concat([real.members.rows, real.control.rows])
    assert (worst.column, worst.group, found.overall.misstated) == ("stroke", "1", False)
    assert worst.observed == pytest.approx((everyone["died"] == "yes")[everyone["stroke"] == 1].mean())


def test_a_release_of_one_row_for_each_person_is_held_against_people_and_not_visits():
    rng = np.random.default_rng(0)

    def visits(rows_each):
        people = patients(3000, rng)
        persons = np.repeat(
            np.arange(3000), np.where((people["died"] == "yes") & (people["stroke"] == 1), 12, 1)
        )
        return Side.of(people.iloc[persons].reset_index(drop=True), persons, rows_each)

    released = patients(3000, rng)
    by_visit, by_person = (
        FidelityCheck(RealRows(SCHEMA, visits(each), visits(each), 1), SCHEMA, {}).fidelity(released, SCHEMA)
        for each in (None, 1)
    )
    assert by_visit.columns["died"].is_off
    assert any(effect.misstated for effect in by_visit.effects)
    assert not any(figure.is_off for figure in by_person.columns.values())
    assert not any(effect.misstated for effect in by_person.effects)
    assert [bar.released for bar in by_person.classes] == pytest.approx(
        [bar.real for bar in by_person.classes], abs=0.03
    )


@pytest.mark.usefixtures("quick_baselines")
def test_an_audit_puts_what_is_misstated_first_even_if_the_table_lacks_a_column():
    rng = np.random.default_rng(0)
    original, control, table = patients(2500, rng), patients(800, rng), patients(2500, rng, stroke=2.2)
    report = veilfit.audit(
        table.drop(columns="ward"), original=original, control=control, label="died", seed=0
    )
    found = report.to_dict()
    assert "misstates some effects and risks" in found["conclusion"][0]
    assert '"stroke" has an odds ratio of' in found["conclusion"][1]
    assert 'Where "stroke" is 1' in found["conclusion"][2]
    assert any('lacks "ward"' in note for note in found["notes"])
    effects = found["methods"][0]["fidelity"]["effects"]
    assert [(each["column"], each["misstated"]) for each in effects] == [("age", False), ("stroke", True)]
    assert report.to_html().index("Do not quote its odds ratios") < report.to_html().index('class="answers"')
    assert report.to_html().count("1 against 0") == 1


@pytest.mark.usefixtures("quick_baselines")
@pytest.mark.parametrize("absent", ["died", "c"])
def test_copied_rows_are_found_without_one_of_their_columns(absent):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(800, 5)).round(3), columns=[*"abcde"]).assign(
        died=rng.random(800) < 0.3
    )
    report = veilfit.audit(
        rows[:400].drop(columns=absent), original=rows[:400], control=rows[400:], label="died"
    )
    verdicts = report.to_dict()["methods"][0]["verdicts"]
    assert verdicts["attributes"] == verdicts["membership"] == "exposed"
    assert (verdicts["label"] == "exposed") == (absent != "died")
    assert "lacks" in report.to_html()
