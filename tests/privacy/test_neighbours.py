"""Every method that takes an epsilon, run on neighbouring files.

The first run notes what each of OpenDP's mechanisms is given and what it answers. A second run, on another file,
is handed the same answers. If the guarantee holds, the two releases are the same, since they rest on the answers
alone; and if the files are neighbours, each mechanism's two inputs are as near as its charge assumes.
"""

import hashlib
import json
import math
import tempfile
import warnings
import zipfile
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import veilfit
from veilfit.privacy import accountant, mechanisms
from veilfit.releases.registry import METHODS, create
from veilfit.synthesis import fitting
from veilfit.synthesis.plan import TUNING, Shares, make_plan

HEADER = "id,age,dose,town,seen,smoker,outcome"
SCHEMA = {
    "columns": {
        "age": {"type": "integer", "bounds": [0, 120]},
        "dose": {"bounds": [0, 50]},
        "town": {"categories": ["Ayr", "Bath", "Cork", "Dover"]},
        "outcome": {"categories": [0, 1, 2]},
    }
}


def lines(n_rows, n_classes, rare=False):
    """Invent a table whose people have one to five rows."""
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, n_rows)
    columns = [
        np.sort(rng.integers(0, n_rows, n_rows)),
        age,
        np.where(rng.random(n_rows) < 0.6, 0, rng.lognormal(1, 1, n_rows).round(3)),
        # The two spellings are equally common, so one more row would settle which an exact count shows.
        np.resize(["Ayr", "Bath", "AYR", "Cork"], n_rows),
        np.datetime64("2024-01-01") + rng.integers(0, 90, n_rows),
        rng.random(n_rows) < 0.3,
        (age - 20 + rng.integers(0, 20, n_rows)) * n_classes // 80,
    ]
    if rare:
        columns[-1] = (age > 77) * 1
    return [",".join(map(str, cells)) for cells in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Setting:
    method: str
    epsilon: float
    n_rows: int = 600
    n_classes: int = 2
    person: bool = False
    declared: bool = False
    rare: bool = False
    width: int = 0
    """Further columns of numbers."""
    label: str | None = "outcome"
    sparse: bool = False
    """Whether each line becomes a row of a wide sparse matrix."""

    def __str__(self):
        return "-".join(
            [self.method, *(name for name in ("person", "declared", "rare", "sparse") if getattr(self, name))]
        ) + (f"-{self.n_rows}-{self.n_classes}-{self.width}-{self.label}")

    @property
    def hides_only_labels(self):
        if self.method not in METHODS:
            return False
        return create(self.method, {"epsilon": 1}).promise("row").kind == "label differential privacy"

    @property
    def lines(self):
        rows = lines(self.n_rows, self.n_classes, self.rare)
        if not self.hides_only_labels:
            return rows
        return rows + ["heavy,50,1.5,Bath,2024-02-02,True,0"] * (2_000 if self.person else 1)


PRIVATE = [name for name, entry in METHODS.items() if any("epsilon" in trial for trial in entry.trials())]
SETTINGS = [
    setting
    for method in PRIVATE
    for setting in (
        Setting(method, 10),
        Setting(method, 20, n_classes=3, person=True),
        Setting(method, 2.5, n_rows=150, n_classes=3, declared=True),
    )
]
BY_SIDES = [Setting("synthetic", 2.5, rare=True)]
"""So few cases that the rows are divided into two sides, each with its own account."""
PATHS = [
    Setting("synthetic", 12, n_rows=400, width=22),
    Setting("synthetic", 60, n_rows=400, n_classes=36),
    Setting("synthetic", 40, n_classes=5),
    Setting("synthetic", 3, rare=True, person=True),
    Setting("synthetic", 10, label=None),
]
"""With the others, these take every path of the plan."""
MODELS = [
    Setting("private", 900, n_rows=1_400),
    Setting("private", 20, n_classes=3, person=True),
    Setting("logistic", 10, n_classes=3, declared=True),
    Setting("private", 10, n_rows=300, sparse=True),
    Setting("private", 2, n_rows=300, width=30),
    Setting("logistic", 20, person=True),
]
"""Their `method` is the classifier of `train --epsilon`."""
PATHS += MODELS
BY_SIDES += [Setting("private", 2.5, rare=True)]


@dataclass(frozen=True)
class Call:
    kind: str
    setting: tuple
    claimed: object = None
    """The distance between neighbours, for which the accountant asked the cost."""
    cost: object = None
    threshold: object = None
    given: object = None
    answer: object = None


class Spy:
    """Stands for a mechanism. Given an `earlier` call, it repeats that one's cost and answer."""

    def __init__(self, mechanism, call, calls, earlier):
        self.mechanism, self.call, self.calls, self.earlier = mechanism, call, calls, earlier

    def map(self, distance):
        cost = self.earlier.cost if self.earlier else self.mechanism.map(distance)
        self.call = replace(self.call, claimed=distance, cost=cost)
        return cost

    def __call__(self, given):
        answer = self.earlier.answer if self.earlier else self.mechanism(given)
        self.calls.append(replace(self.call, given=given.copy(), answer=answer))
        return answer


@dataclass(frozen=True)
class Run:
    calls: list
    found: list
    """The values that passed each threshold."""
    published: dict
    plan: object


def run(setting, rows, replayed=None):
    calls, found, plans, generator = [], [], [], np.random.default_rng

    def spying(kind):
        def make(*args, **keywords):
            earlier = replayed and replayed.calls[len(calls)]
            made = (None, earlier.threshold) if earlier else getattr(mechanisms, kind)(*args, **keywords)
            mechanism, threshold = made if isinstance(made, tuple) else (made, None)
            spy = Spy(mechanism, Call(kind, (args, keywords), threshold=threshold), calls, earlier)
            return spy if threshold is None else (spy, threshold)

        return make

    def offering(frequent):
        def wrapped(self, purpose, counts, *cost, **keywords):
            # Only a value that the table holds can pass, so a wholly different table is lent those that did.
            passed = replayed.found[len(found)] if replayed else ()
            lent = {value: 10**6 for value in passed if counts.get(value, 0) <= 1}
            found.append(frequent(self, purpose, dict(counts) | lent, *cost, **keywords))
            return found[-1]

        return wrapped

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        spies = {kind: spying(kind) for kind in DISTANCES}
        patch.setattr(accountant, "mechanisms", SimpleNamespace(**vars(mechanisms) | spies))
        patch.setattr(fitting, "make_plan", lambda facts: plans.append(make_plan(facts)) or plans[-1])
        patch.setattr(accountant, "_CHUNK", 10**9)
        for kind in (accountant.Accountant, accountant.LabelAccountant):
            patch.setattr(kind, "frequent", offering(kind.frequent))
        # The guarantee must hold even against someone who knows every coin but OpenDP's.
        patch.setattr(np.random, "default_rng", lambda seed=None: generator(1 if seed is None else seed))
        patch.setattr("secrets.token_hex", lambda n: "0" * 2 * n)
        release = protect(setting, rows, Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        return Run(calls, found, published(release, Path(folder)), *plans or [None])


def protect(setting, rows, folder, **options):
    listed = {"columns": {"outcome": {"categories": list(range(setting.n_classes))}}}
    header = HEADER + "".join(f",x{place}" for place in range(setting.width))
    rows = [
        row + "".join(f",{byte % 7}" for byte in hashlib.sha256(row.encode()).digest()[: setting.width])
        for row in rows
    ]
    (folder / "table.csv").write_text("\n".join([header, *rows, ""]), encoding="utf-8")
    with warnings.catch_warnings(action="ignore", category=veilfit.VeilfitWarning):
        if setting.sparse:
            digests = np.array([list(hashlib.sha256(row.encode()).digest()[:6]) for row in rows])
            matrix = (digests[:, :, None] == np.arange(160)).sum(axis=1) * 10.0 ** (digests[:, :1] - 99)
            labels = [row.rpartition(",")[2] for row in rows]
            return veilfit.train(sparse.csr_array(matrix), label=labels, epsilon=setting.epsilon)
        verb, option = (
            (veilfit.protect, "method") if setting.method in METHODS else (veilfit.train, "classifier")
        )
        return verb(
            folder / "table.csv",
            label=setting.label,
            **{option: setting.method},
            epsilon=setting.epsilon,
            schema=SCHEMA if setting.declared else listed if setting.rare or setting.n_classes > 3 else None,
            **{"person" if setting.person else "drop": "id"} | options,
        )


def published(release, folder):
    """Return the content of each file of the release and of the key, or of the model."""
    release.save(folder / "release")
    if isinstance(release, veilfit.Model):
        stated = vars(release.claim) | {"statement": release.statement, "details": release.account}
        with zipfile.ZipFile(folder / "release") as model:
            return {"release.json": json.dumps(stated).encode()} | {
                n: model.read(n) for n in model.namelist()
            }
    files = {path.name: path.read_bytes() for path in (folder / "release").iterdir()}
    with zipfile.ZipFile(folder / "release.key") as key:
        return files | {f"key/{name}": key.read(name) for name in key.namelist()}


def assert_same_release(first, second):
    assert [(c.kind, c.setting, c.claimed) for c in first.calls] == [
        (c.kind, c.setting, c.claimed) for c in second.calls
    ]
    assert json.loads(first.published["release.json"]) == json.loads(second.published["release.json"])
    digests = [
        {k: hashlib.sha256(v).hexdigest() for k, v in run.published.items()} for run in (first, second)
    ]
    assert digests[0] == digests[1]


def moves(first, second):
    if isinstance(first.given, dict):
        return [second.given.get(key, 0) - first.given.get(key, 0) for key in first.given | second.given]
    return [int(b) - int(a) for a, b in zip(first.given, second.given, strict=True)]


def selection_distance(moved, call):
    assert min(moved) >= 0 or max(moved) <= 0 or not call.setting[1]["monotonic"]
    return max(map(abs, moved))


DISTANCES = {
    "gaussian": lambda moved, _: math.hypot(*moved),
    "selection": selection_distance,
    "thresholded": lambda moved, _: (np.count_nonzero(moved), math.hypot(*moved), max(map(abs, [0, *moved]))),
    "laplace": lambda moved, _: sum(map(abs, moved)),
    "laplace_thresholded": lambda moved, _: (
        np.count_nonzero(moved),
        sum(map(abs, moved)),
        max(map(abs, [0, *moved])),
    ),
    "RandomisedResponse": lambda moved, _: np.count_nonzero(moved),
}
"""How each mechanism's privacy map measures the distance between its inputs."""


@cache
def recorded(setting):
    return run(setting, setting.lines)


USUAL = "new,79,0,Bath,2024-02-02,True,1"
ODD = [
    "new,040,2.500,ayr,01/02/2024,TRUE,0",
    'new,forty,"1,5",Aachen,1931-05-06 07:08,maybe,1.0',
    "new,33.5,-1e308,Total,9999-12-31,,unsure",
    ",1e308,1e-300,,1877-01-01,False,1",
    "new,,,,,,0",
]


def neighbours(setting):
    rows = setting.lines
    if setting in PATHS:
        yield [USUAL] * (50 if setting.person else 1) + rows
    elif setting.hides_only_labels:
        for label in ("1", "rare", "", '"1,5"'):
            yield [row[:-1] + label if row.startswith("heavy") else row for row in rows]
    elif setting.person:
        yield [USUAL] * 1_500 + rows + [USUAL] * 1_500
        own = [f"new{row[row.index(',') :]}" for row in ODD + rows[:200]]
        yield [row for pair in zip(own, rows, strict=False) for row in pair] + rows[len(own) :]
        yield [*rows[:100], USUAL, USUAL.replace("new", " NEW"), *rows[100:]]
    else:
        # Each line is tried in one setting. With no schema, the oddest are the likeliest to matter.
        for place, row in enumerate(ODD[3:] if setting.declared else [USUAL, *ODD[:3]]):
            yield [row, *rows] if place % 2 else [*rows, row]


def test_every_method_with_an_epsilon_is_covered():
    assert {"groups", "labels", "synthetic"} <= set(PRIVATE)
    for name, entry in METHODS.items():
        assert (name in PRIVATE) == any(hasattr(made_by, "epsilon") for made_by in entry.classes())


def test_the_settings_ask_every_question_of_the_private_learner():
    stated = [json.loads(recorded(setting).published["release.json"]) for setting in MODELS]
    asked = [{charge["for"]: charge["queries"] for charge in each["details"]["charges"]} for each in stated]
    assert asked[0]["correlations"] > 2, "the curvature is measured between stages"
    assert asked[1]["calibration"] == 2, "residuals are clipped, and the logits scaled"
    assert {"gradients", "losses", "curvature"} <= set(asked[2]) & set(asked[5])
    assert "weights of sparse columns" in asked[3]
    assert "choice of columns" in asked[4]


def test_the_settings_take_every_path_of_synthetic():
    runs = [recorded(each) for each in SETTINGS + BY_SIDES + PATHS if each.method == "synthetic"]
    plans = [run.plan for run in runs]
    regimes = {name for name, shares in vars(TUNING).items() if isinstance(shares, Shares)}
    assert {
        n
        for n in regimes
        for plan in plans
        if getattr(TUNING, n).learner == plan.shares.learner
        and getattr(TUNING, n).by_class == plan.shares.by_class
    } == regimes
    for switch in ("choice", "control_weight", "mixture", "trust", "testing"):
        assert {bool(getattr(plan, switch)) for plan in plans} == {False, True}, switch
    asked = {
        c["for"] for run in runs for c in json.loads(run.published["release.json"])["details"]["charges"]
    }
    assert asked >= {
        "counts by class",
        "counts of pairs",
        "means of clusters",
        "gradients",
        "choice of columns",
    }


@pytest.mark.parametrize("setting", SETTINGS + PATHS, ids=str)
def test_a_neighbour_moves_each_exact_answer_by_its_sensitivity_at_most(setting):
    original, moved = recorded(setting), False
    for rows in neighbours(setting):
        neighbour = run(setting, rows, original)
        assert_same_release(original, neighbour)
        for first, second in zip(original.calls, neighbour.calls, strict=True):
            distance = DISTANCES[first.kind](moves(first, second), first)
            assert np.all(np.less_equal(distance, first.claimed)), (first.kind, distance, first.claimed)
            moved |= np.any(distance)
    assert moved


@pytest.mark.parametrize("setting", BY_SIDES, ids=str)
def test_no_one_pays_more_than_the_whole_budget_where_each_side_has_its_own(setting):
    """A neighbour's loss is each mechanism's cost, times the square of how far they really moved its input."""
    original = recorded(setting)
    rho = json.loads(original.published["release.json"])["details"]["rho"]
    assert sum(map(cost_by_formula, original.calls)) > 1.3 * rho
    control, case = "new,79,0,Bath,2024-02-02,True,0", "new,21,3.5,Cork,2024-01-02,False,1"
    losses = []
    for added in (control, case, "new,21,3.5,Cork,2024-01-02,False,unsure"):
        neighbour, loss = run(setting, [*setting.lines, added], original), 0.0
        assert_same_release(original, neighbour)
        for first, second in zip(original.calls, neighbour.calls, strict=True):
            ratio = np.max(np.divide(DISTANCES[first.kind](moves(first, second), first), first.claimed))
            assert ratio <= 1
            loss += cost_by_formula(first) * ratio**2
        losses.append(loss / rho)
    assert max(losses) <= 1
    assert min(losses[:2]) > 0.4


@pytest.mark.parametrize("setting", SETTINGS + BY_SIDES + PATHS, ids=str)
def test_the_release_rests_on_the_noisy_answers_alone(setting):
    rng = np.random.default_rng(1)
    if setting.hides_only_labels:
        other = [row[:-1] + rng.choice(["ill", "2.5", "", "1"]) for row in setting.lines]
    else:
        other = [
            f'{n // 7},unit {n % 3},"{n},5",{n},{n % 12}:30,2001-02-03,{rng.choice(["a", "1"])}'
            for n in range(77)
        ]
    assert_same_release(recorded(setting), run(setting, other, recorded(setting)))


BARREN = [
    ["new,79,0,Bath,2024-02-02,True,"],
    [",79,0,Bath,2024-02-02,True,7"],
    ["x,-1e308,1.7e308,Ayr,0001-01-01,inf,1", "y,inf,-inf,nan,,,0"],
]


@pytest.mark.parametrize("setting", [*MODELS[1:4], *BY_SIDES, PATHS[0], PATHS[2]], ids=str)
def test_no_table_is_so_empty_or_extreme_that_it_decides_an_error(setting):
    for rows in BARREN:
        assert_same_release(recorded(setting), run(setting, rows, recorded(setting)))


SUMMED = [*MODELS[:4], Setting("private", 100, n_classes=10), PATHS[0], PATHS[2]]


@pytest.mark.parametrize("setting", SUMMED, ids=str)
def test_a_rows_part_of_a_sum_does_not_depend_on_the_rows_beside_it(setting):
    """Code outside `privacy` gives the queries their rules, and each must look at one row alone."""
    whole, rows = recorded(setting), setting.lines
    alone = [row for row in rows if row.startswith(rows[7].partition(",")[0] + ",")][
        : None if setting.person else 1
    ]
    rest = list(rows)
    for row in alone:
        rest.remove(row)
    parts = [run(setting, some, whole).calls for some in (alone, rest[::-1])]
    # The gate counts distinct values, which do not add up.
    charges = json.loads(whole.published["release.json"])["details"]["charges"]
    reading = takewhile(lambda charge: "classes" not in charge["for"], charges)
    later = list(zip(whole.calls, *parts, strict=True))[sum(charge["queries"] for charge in reading) :]
    sums = [calls for calls in later if calls[0].kind == "gaussian"]
    assert len(sums) > 10
    for total, first, second in sums:
        np.testing.assert_array_equal(total.given, first.given + second.given)


def cost_by_formula(call):
    """In rho, or in epsilon for label privacy."""
    (first, *rest), keywords = call.setting
    if call.kind == "RandomisedResponse":
        return call.claimed * math.log(rest[0] * (first - 1) / (1 - rest[0]))
    if call.kind == "selection":
        return (call.claimed * (1 if keywords["monotonic"] else 2) / first) ** 2 / 8
    ratio = (call.claimed[1] if isinstance(call.claimed, tuple) else call.claimed) / first
    return ratio if call.kind.startswith("laplace") else ratio**2 / 2


def epsilon_by_formula(rho, delta):
    """The bound of Canonne, Kamath and Steinke (2020), at the best of many orders."""
    order = 1 + np.geomspace(1e-3, 1e5, 400_000)
    return (order * rho + np.log1p(-1 / order) - np.log(order * delta) / (order - 1)).min()


@pytest.mark.parametrize("setting", SETTINGS + BY_SIDES + PATHS, ids=str)
def test_what_ran_adds_up_to_the_stated_guarantee(setting):
    calls, manifest = recorded(setting).calls, json.loads(recorded(setting).published["release.json"])
    charges, loss = manifest["details"]["charges"], sum(map(cost_by_formula, calls))
    delta = sum(charge["delta"] for charge in charges)
    assert sum(charge["queries"] for charge in charges) == len(calls)
    assert (delta > 0) == any("thresholded" in call.kind for call in calls)
    # A budget file counts on half of delta being left.
    assert delta <= manifest["delta"] / 2
    measure = "epsilon" if setting.hides_only_labels else "rho"
    assert sum(charge[measure] for charge in charges) == pytest.approx(loss)
    weights = np.array([charge.get("weights", [1, 1]) for charge in charges])
    loss = ([charge[measure] for charge in charges] @ weights**2).max()
    epsilon = loss if setting.hides_only_labels else epsilon_by_formula(loss, manifest["delta"] / 2)
    assert 0.95 * setting.epsilon < epsilon <= setting.epsilon == manifest["epsilon"]
    assert manifest["unit"] == ("person" if setting.person else "row")
    assert f"one {manifest['unit']}" in manifest["statement"]
    assert f"exp({setting.epsilon:g})" in manifest["statement"]
    assert ("plus 1e-06" in manifest["statement"]) == (manifest["delta"] > 0)


@pytest.mark.parametrize("method", PRIVATE)
def test_what_one_person_holds_shows_nowhere_even_with_little_noise(tmp_path, method):
    setting = Setting(method, 1000, person=True)
    own = ["Quentin,-4321,987654321,Zanzibar,1877-01-01,True," + label for label in ("kuru", "1")] * 1_500
    release = protect(setting, lines(600, 2) + own, tmp_path)
    content = b"".join(published(release, tmp_path).values()).lower()
    assert b"outcome" in content
    secrets = [b"quentin", b"kuru"]
    if not setting.hides_only_labels:
        secrets += [b"zanzibar", b"987654321", b"-4321", b"1877-"]
        assert release.manifest.n_rows < 1_000
    assert [secret for secret in secrets if secret in content] == []


@pytest.mark.parametrize("method", PRIVATE)
def test_a_seed_fixes_neither_the_noise_nor_the_order_of_real_rows(tmp_path, method):
    setting = Setting(method, 1, n_rows=150, declared=True)
    first, second = (protect(setting, setting.lines, tmp_path, seed=42).table for _ in range(2))
    assert not first.equals(second)
    if setting.hides_only_labels:
        assert (first["age"] == second["age"]).mean() < 0.2


@pytest.mark.parametrize("method", PRIVATE)
def test_no_private_cell_decides_whether_another_line_is_a_row(tmp_path, method):
    setting = Setting(method, 1, n_rows=150, declared=True)
    rows = setting.lines
    rows[20], rows[90] = '7,40,2.5,Ayr,2024-02-02,True,"1', '8,40,2.5,Ayr,2024-02-02,True,1"'
    with pytest.raises(veilfit.InputError, match="quot"):
        protect(setting, rows, tmp_path)


@pytest.mark.parametrize("method", PRIVATE)
def test_a_delta_that_is_large_for_the_table_gets_a_warning(method):
    table = pd.DataFrame({"x": np.arange(90) % 7, "outcome": np.arange(90) % 2})
    with pytest.warns(
        veilfit.VeilfitWarning, match="--delta should be well below one over the number of rows"
    ):
        veilfit.protect(table, label="outcome", method=method, epsilon=20, delta=0.01)
