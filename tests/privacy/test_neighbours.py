"""The whole method, run on neighbouring tables.

The first run notes what each of OpenDP's mechanisms is given and what it answers. The second run, on a table
with one more row, is handed the same answers. If the guarantee holds, each mechanism's two inputs are as near
as its charge assumes, and the two releases are the same, since they rest on the answers alone.
"""

import json
import math
import warnings
import zipfile
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import opendp.prelude as dp
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import veilfit
from veilfit.errors import VeilfitWarning
from veilfit.privacy import mechanisms
from veilfit.privacy import queries as ledger
from veilfit.storage.columns import schema_state

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")

SCHEMA = {
    "columns": {
        "age": {"type": "integer", "bounds": [0, 120]},
        "dose": {"bounds": [0, 50]},
        "town": {"categories": ["Ayr", "Bath", "Cork", "Dover"]},
        "outcome": {"categories": [0, 1, 2]},
    }
}


def people(n_rows, n_classes=2):
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, n_rows)
    return pd.DataFrame(
        {
            "age": age.astype(float),
            "dose": np.where(rng.random(n_rows) < 0.6, 0, rng.lognormal(1, 1, n_rows)),
            # The two spellings are equally common, so one more row would settle which an exact count shows.
            "town": np.resize(["Ayr", "Bath", "AYR", "Cork"], n_rows),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
            "smoker": rng.random(n_rows) < 0.3,
            "outcome": ((age - 20 + rng.integers(0, 20, n_rows)) * n_classes // 80).astype(float),
        }
    )


@dataclass
class Call:
    kind: str
    setting: tuple
    claimed: object = None
    cost: object = None
    given: object = None
    answer: object = None


@dataclass
class Spy:
    mechanism: object
    call: Call
    calls: list
    script: list | None

    def map(self, distance):
        self.call.claimed, self.call.cost = distance, self.mechanism.map(distance)
        return self.call.cost

    def __call__(self, data):
        answer = self.mechanism(data) if self.script is None else self.script[len(self.calls)].answer
        self.calls.append(Call(**vars(self.call) | {"given": data.copy(), "answer": answer}))
        return answer


class Run:
    def __init__(self):
        self.calls, self.release = [], None


def run(table, script=None, **options):
    result = Run()

    def spying(kind):
        real = getattr(mechanisms, kind)

        def make(*args, **keywords):
            made, call = real(*args, **keywords), Call(kind, (args, keywords))
            if kind == "thresholded":
                return Spy(made[0], call, result.calls, script), made[1]
            return Spy(made, call, result.calls, script)

        return make

    spies = {kind: spying(kind) for kind in ("gaussian", "selection", "thresholded")}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", VeilfitWarning)
        patch.setattr(ledger, "mechanisms", SimpleNamespace(**vars(mechanisms) | spies))
        result.release = veilfit.protect(table, label="outcome", method="synthetic", seed=1, **options)
    return result


def assert_within_sensitivity(first, second):
    assert (first.kind, first.setting, first.claimed) == (second.kind, second.setting, second.claimed)
    if first.kind == "thresholded":
        moves = [second.given.get(key, 0) - first.given.get(key, 0) for key in first.given | second.given]
        assert first.claimed == (1, 1, 1)
        assert sum(map(abs, moves)) <= 1
        return
    moves = [int(b) - int(a) for a, b in zip(first.given, second.given, strict=True)]
    if first.kind == "gaussian":
        assert sum(move**2 for move in moves) <= first.claimed**2
    else:
        assert max(map(abs, moves)) <= first.claimed
        assert min(moves) >= 0 or max(moves) <= 0 or not first.setting[1]["monotonic"]


def public_parts(release):
    manifest = release.manifest.to_state() | {"release_id": None}
    return manifest, schema_state(release.key.schema), release.key.label, hash(release.table.to_csv())


SETTINGS = {
    "bare": (people(1_200), {"epsilon": 10}),
    "schema, three classes": (people(1_200, 3), {"epsilon": 10, "schema": SCHEMA}),
    "tiny": (people(120).assign(**{f"x{i}": np.arange(120) * 1.5 for i in range(6)}), {"epsilon": 2.5}),
}


@pytest.fixture(scope="module", params=SETTINGS)
def recorded(request):
    table, options = SETTINGS[request.param]
    return table, options, run(table, **options)


numbers = st.floats(allow_infinity=False) | st.sampled_from([0.0, -0.0, 40.0, 40.5])
person = st.fixed_dictionaries(
    {
        "age": st.integers(0, 150).map(float) | st.just(math.nan),
        "dose": numbers,
        "town": st.sampled_from(["Ayr", "ayr", "AYR", "Aachen", "Zug", None]),
        "seen": st.datetimes(pd.Timestamp("1900-01-01"), pd.Timestamp("2200-01-01")),
        "smoker": st.booleans(),
        "outcome": st.sampled_from([0.0, 1.0, 2.0, 7.0, 0.5, math.nan]),
    }
)
UNUSUAL = {
    "age": 33.5,
    "dose": -1e300,
    "town": "Ayr",
    "seen": pd.Timestamp("1931-05-06 07:08"),
    "smoker": True,
}


@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(row=person, first=st.booleans())
@example(row=UNUSUAL | {"outcome": 1.0}, first=True)
@example(row=UNUSUAL | {"outcome": 0.0, "town": "Aachen", "dose": math.nan}, first=True)
@example(row=UNUSUAL | {"outcome": -2.5}, first=False)
def test_a_row_reaches_the_release_only_through_bounded_queries(recorded, row, first):
    table, options, original = recorded
    if "schema" in options:
        row = row | {"age": np.floor(row["age"])}
    added = pd.DataFrame([row], columns=table.columns)
    neighbour = run(pd.concat([added, table] if first else [table, added]), original.calls, **options)
    for calls in zip(original.calls, neighbour.calls, strict=True):
        assert_within_sensitivity(*calls)
    assert public_parts(original.release) == public_parts(neighbour.release)


def test_the_settings_above_reach_every_query():
    purposes = {
        charge["for"]
        for table, options in (SETTINGS["bare"], SETTINGS["tiny"])
        for charge in run(table, **options).release.manifest.details["charges"]
    }
    assert purposes >= {
        *("number of rows", "classes", "counts of classes", "choice of columns", "categories"),
        *("frequent numbers", "whole numbers", "medians", "spreads", "outlines", "counts by class"),
        *(
            "choice of pairs",
            "counts of pairs by class",
            "choice of label model",
            "residuals of the label model",
        ),
    }


def cost_by_formula(call):
    scale = call.setting[0][0]
    if call.kind == "selection":
        return (call.claimed * (1 if call.setting[1]["monotonic"] else 2) / scale) ** 2 / 8
    return ((1 if call.kind == "thresholded" else call.claimed) / scale) ** 2 / 2


def epsilon_by_formula(rho, delta):
    """The bound of Canonne, Kamath and Steinke (2020), at the best of many orders."""
    order = 1 + np.geomspace(1e-3, 1e5, 20_000)
    return (order * rho + np.log1p(-1 / order) - np.log(order * delta) / (order - 1)).min()


def test_the_charges_are_what_ran_and_add_up_to_the_stated_epsilon(recorded):
    _, options, original = recorded
    details = json.loads(original.release.manifest.to_json())["details"]
    rho, delta = (sum(charge[unit] for charge in details["charges"]) for unit in ("rho", "delta"))
    assert sum(charge["queries"] for charge in details["charges"]) == len(original.calls)
    assert rho == pytest.approx(sum(map(cost_by_formula, original.calls)), rel=1e-9)
    assert delta == pytest.approx(sum(call.cost[1] for call in original.calls if call.kind == "thresholded"))
    assert delta + details["delta_of_conversion"] <= 1e-6
    epsilon = epsilon_by_formula(rho, details["delta_of_conversion"])
    assert 0.999 * options["epsilon"] < epsilon <= options["epsilon"]


@pytest.mark.parametrize("epsilon", [1, 1000])
def test_what_one_person_holds_shows_nowhere(tmp_path, epsilon):
    table = people(3_000).assign(outcome=lambda t: t["outcome"].map({0: "well", 1: "ill"}))
    table.loc[0, ["town", "dose", "age", "seen"]] = [
        "Zanzibar",
        987654321.0,
        -4321.0,
        pd.Timestamp("1877-01-01"),
    ]
    table.loc[1, "outcome"] = "kuru"
    table.to_csv(tmp_path / "people.csv", index=False)
    release = veilfit.protect(tmp_path / "people.csv", label="outcome", method="synthetic", epsilon=epsilon)
    release.save(tmp_path / "release")
    with zipfile.ZipFile(tmp_path / "release.key") as key:
        written = [key.read(name) for name in key.namelist()]
    written += [path.read_bytes() for path in (tmp_path / "release").iterdir()]
    assert any(b"Bath" in content for content in written)
    for secret in (b"Zanzibar", b"zanzibar", b"kuru", b"987654321", b"-4321", b"1877-"):
        assert not any(secret in content for content in written)
    rows = release.table
    assert rows["dose"].max() < 1e7
    assert rows["age"].min() > -1_000
    assert rows["seen"].min() > pd.Timestamp("2000-01-01")


def test_a_seed_does_not_fix_the_noise():
    table, options = SETTINGS["bare"]
    first, second = (
        next(
            call.answer
            for call in run(table, **options).calls
            if call.kind == "gaussian" and len(call.given) > 50
        )
        for _ in range(2)
    )
    assert first != second


def test_noise_has_the_scale_that_is_charged():
    noise = mechanisms.gaussian(mechanisms.deviation(0.005, 2))(np.zeros(4_000, dtype=np.int64))
    assert np.std(noise) == pytest.approx(20, rel=0.07)
    assert mechanisms.gaussian(20.0).output_measure == dp.zero_concentrated_divergence()
