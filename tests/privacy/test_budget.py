import json
import math
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import veilfit
from veilfit import InputError
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.budget import Loss
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases import budget_file

CLASSES = {"columns": {"outcome": {"categories": ["ill", "well"]}}}
charge = partial(budget_file.charge, label="outcome", person=None)


def whole(epsilon, delta=1e-6, unit="row"):
    return Guarantee("differential privacy", epsilon, delta, unit)


def of_labels(epsilon, delta=0.0, unit="row"):
    return Guarantee("label differential privacy", epsilon, delta, unit)


@pytest.fixture
def start(tmp_path):
    def started(epsilon, delta=1e-5):
        veilfit.budget(path := tmp_path / "our 100% #1?.budget", epsilon=epsilon, delta=delta)
        return path

    return started


def fill(path, guarantee):
    """Charge until the budget refuses, and return its account."""
    with pytest.raises(InputError, match="would pass the limit"):  # noqa: PT012
        for number in range(200):
            charge(path, "method", guarantee, str(number))
    return veilfit.budget(path)


def test_from_the_command_line(cli, people):
    people.to_csv("people.csv", index=False)
    cli("budget", "ward.budget", "--epsilon", 3, "--delta", 1e-5)
    protect = "protect", "people.csv", "--label", "outcome", "--method", "labels", "--budget", "ward.budget"
    assert "has spent epsilon 2" in cli(*protect, "--epsilon", 2, "-o", "first").output
    assert "would pass the limit" in cli(*protect, "--epsilon", 2, "-o", "second", status=2).output
    cli(*protect, "-o", "third", "--key", "ward.budget", "--force", status=2)
    cli("budget", "ward.budget", "--epsilon", 30, status=2)
    assert {path.name for path in Path().iterdir()} == {"people.csv", "ward.budget", "first", "first.key"}
    shown = json.loads(cli("budget", "ward.budget", "--json").stdout)
    (entry,) = shown.pop("releases")
    assert shown == {"limit": {"epsilon": 3, "delta": 1e-5}, "spent": {"epsilon": 2, "delta": 1e-6}}
    assert (entry["method"], entry["unit"], entry["epsilon"], entry["delta"]) == ("labels", "row", 2, 1e-6)
    assert entry["id"] == veilfit.load("first").manifest.release_id
    assert entry["id"] in cli("budget", "ward.budget").stdout


def test_a_release_is_charged_before_anyone_has_it_and_a_mistake_is_not(start, people):
    path = start(1, 0)
    with pytest.raises(InputError, match="no column"):
        veilfit.protect(people, label="outcom", method="labels", budget=path)
    with pytest.raises(InputError, match="smaller --delta"):
        veilfit.protect(people, label="outcome", method="labels", budget=path)
    veilfit.protect(people, label="outcome", method="groups", epsilon=1, schema=CLASSES, budget=path)
    assert veilfit.budget(path).spent == Loss(1, 0)


@pytest.mark.parametrize("method", ["pca", "noise", "anonymize", "groups"])
def test_a_release_with_no_epsilon_is_refused(start, people, method):
    with pytest.raises(InputError, match="no differential privacy"):
        veilfit.protect(people, label="outcome", method=method, budget=start(100))


@pytest.mark.parametrize("other", [whole(0.1, unit="person"), of_labels(0.1), of_labels(0.1, unit="person")])
def test_a_release_of_another_unit_is_refused(start, other):
    charge(path := start(100), "method", whole(1), "first")
    with pytest.raises(InputError, match="cannot be added"):
        charge(path, "method", other, "second")
    assert len(veilfit.budget(path).releases) == 1


def test_a_budget_knows_its_person_column_and_under_label_privacy_its_label(start, people):
    path, table = start(10), people.assign(pid=np.arange(400) // 2, hhid=np.arange(400) // 4)
    protect = partial(veilfit.protect, table, method="labels", schema=CLASSES, budget=path)
    protect(label="outcome", person="pid", drop="hhid")
    protect(label="outcome", person="PID", drop="hhid")
    with pytest.raises(InputError, match='--label "outcome", and this has --label "smoker"'):
        protect(label="smoker", person="pid", drop="hhid")
    with pytest.raises(InputError, match='--person "pid", and this has --person "hhid"'):
        protect(label="outcome", person="hhid", drop="pid")
    assert [(entry.label, entry.person) for entry in veilfit.budget(path).releases] == [
        ("outcome", "pid")
    ] * 2


def test_differential_privacy_covers_every_column_so_the_label_may_change(start):
    charge(path := start(10), "method", whole(1), "first")
    assert len(charge(path, "method", whole(1), "second", label="smoker").releases) == 2


def test_a_budget_that_recorded_no_columns_learns_them_at_its_next_charge(start):
    charge(path := start(10), "labels", of_labels(1), "first", label=None)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "ALTER TABLE releases DROP label; ALTER TABLE releases DROP person; PRAGMA user_version = 1"
        )
    charge(path, "labels", of_labels(1), "second")
    with pytest.raises(InputError, match="would hide neither"):
        charge(path, "labels", of_labels(1), "third", label="smoker")
    assert veilfit.budget(path).spent == Loss(2, 0)


@pytest.mark.parametrize("guarantee", [whole(1), of_labels(1, 1e-6)])
def test_one_release_may_take_the_whole_budget(start, guarantee):
    account = fill(start(1, 1e-6), guarantee)
    assert (len(account.releases), account.spent) == (1, Loss(1, 1e-6))


def test_epsilons_add_as_they_were_typed(start):
    assert len(fill(start(0.3, 0), of_labels(0.1)).releases) == 3


def test_deltas_run_out_too(start):
    assert len(fill(start(100, 3e-6), whole(1)).releases) == 3


def test_huge_epsilons_compose(start):
    assert len(fill(start(1e6), of_labels(4e5)).releases) == 2


def test_gaussian_releases_cost_less_than_their_sum_and_no_less_than_the_truth(start):
    account = fill(start(3), whole(1))
    n = len(account.releases)
    assert n > 6
    # The exact curve of a Gaussian mechanism with the same rho (Balle and Wang, 2018).
    shift, delta = math.sqrt(2 * n * Accountant(whole(1)).rho), account.spent.delta - n * 5e-7

    def excess(epsilon):
        above, below = stats.norm.cdf(np.array([0.5, -0.5]) * shift - epsilon / shift)
        return above - math.exp(epsilon) * below - delta

    exact = optimize.brentq(excess, 0, 10)
    assert exact <= account.spent.epsilon <= min(1.1 * exact, 3)


def test_many_small_label_releases_cost_less_than_their_sum_and_no_less_than_the_truth(start):
    account = fill(start(3), of_labels(0.1))
    n = len(account.releases)
    assert n > 30
    # Randomised response is the worst case of pure privacy, and its privacy loss is binomial.
    kept = np.arange(n + 1)
    chances, loss = stats.binom.pmf(kept, n, 1 / (1 + math.exp(-0.1))), 0.1 * (2 * kept - n)
    assert chances @ (-np.expm1(account.spent.epsilon - loss)).clip(0) <= account.spent.delta


def edited(statement):
    def edit(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return edit


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (Path.unlink, "There is no budget file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("age,outcome\n" * 99), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"first", b"f\xffrst")), "damaged"),
        (edited("DELETE FROM releases"), "damaged"),
        (edited("DELETE FROM budget"), "damaged"),
        (edited("DROP TABLE releases"), "damaged"),
        (edited("UPDATE releases SET epsilon = 0.1"), "damaged"),
        (edited("UPDATE releases SET epsilon = x'00'"), "damaged"),
        (edited("PRAGMA user_version = 3"), "later veilfit"),
    ],
)
def test_a_damaged_or_missing_file_is_no_empty_budget(start, people, harm, cause):
    charge(path := start(3), "labels", of_labels(1), "first")
    harm(path)
    before = [file.read_bytes() for file in path.parent.iterdir()]
    with pytest.raises(InputError, match=cause):
        veilfit.budget(path)
    with pytest.raises(InputError, match=cause):
        veilfit.protect(people, label="outcome", method="labels", budget=path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == before


@pytest.mark.parametrize(
    "limit",
    [{"delta": 1e-5}, {"epsilon": 0}, {"epsilon": math.nan}, {"epsilon": 1, "delta": 1}, {"epsilon": "3"}],
)
def test_a_limit_that_cannot_work(tmp_path, limit):
    with pytest.raises(InputError, match=r"--epsilon|--delta"):
        veilfit.budget(tmp_path / "b", **limit)
    assert not list(tmp_path.iterdir())


def test_simultaneous_runs_cannot_share_what_is_left(start, monkeypatch):
    path, barrier, decide = start(3, 0), threading.Barrier(8), budget_file.charged
    # Each run lingers between reading the account and writing to it.
    monkeypatch.setattr(budget_file, "charged", lambda *given: time.sleep(0.02) or decide(*given))

    def run(number):
        barrier.wait()
        try:
            return charge(path, "labels", of_labels(1), str(number)).releases[-1].id
        except InputError as error:
            return "refused" if "would pass the limit" in str(error) else str(error)

    with ThreadPoolExecutor(8) as pool:
        outcomes = sorted(pool.map(run, range(8)))
    assert outcomes == sorted(entry.id for entry in veilfit.budget(path).releases) + ["refused"] * 5


HALF_WRITTEN = """
import sys, pathlib
from veilfit.releases import budget_file
with budget_file._transaction(pathlib.Path(sys.argv[1]), "IMMEDIATE") as (database, _):
    database.execute("PRAGMA cache_size = 1")  # So that the change reaches the file before the commit.
    database.executemany("INSERT INTO releases VALUES (?, '', '', '', 1, 0, '', '', '')", [("x" * 999,)] * 999)
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_a_run_waits_for_another_process_and_outlives_its_kill(start):
    charge(path := start(3), "labels", of_labels(1), "first")
    size, pipes = path.stat().st_size, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", HALF_WRITTEN, path], **pipes) as run,
    ):
        assert run.stdout.readline().strip() == b"writing"
        assert path.stat().st_size > size
        waiting = pool.submit(charge, path, "labels", of_labels(1), "second")
        time.sleep(0.1)
        assert not waiting.done()
        run.kill()
        assert [entry.id for entry in waiting.result().releases] == ["first", "second"]
    assert veilfit.budget(path).spent == Loss(2, 0)
