"""No verb and no `save` destroys a user's file, writes into a release, or widens a mode."""

import errno
import hashlib
import json
import os
import shlex
import stat
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

import veilfit
from veilfit import InputError
from veilfit.storage import atomic

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes and links")
PROTECT = "protect people.csv --label outcome --method noise"
WRITERS = {
    "release": f"{PROTECT} -o {{}}",
    "key": f"{PROTECT} -o other --key {{}}",
    "model": "train people.csv --label outcome --classifier c45 -o {}",
    "predictions": "predict model people.csv -o {}",
    "scores": "transform people.csv --key release.key -o {}",
}
FOLDERS = [
    "compare people.csv --label outcome --method noise -o {}",
    "audit release --original people.csv --control people.csv --label outcome -o {}",
    "reproduce purity --quick -o {}",
]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(scope="module")
def made(make_people):
    people = make_people(80)
    release = veilfit.protect(people, label="outcome", method="noise")
    return people, release, veilfit.train(people, label="outcome", classifier="c45")


@pytest.fixture
def run(cli, made):
    """Run a command beside a table, a release with its key, and a model."""
    people, release, model = made
    people.to_csv("people.csv", index=False)
    release.save("release")
    model.save("model")
    return lambda command, place, status=0: cli(*shlex.split(command.format(place)), "--force", status=status)


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_force_replaces_an_earlier_output_of_the_same_kind_and_nothing_else(run, command):
    run(command, "out")
    run(command, "out")
    Path("notes").write_text("id,prediction of the weather\n1,rain\n")
    Path("own").mkdir()
    for name in ("data.csv", "release.json"):
        Path("own", name).write_text("{}")
    before = contents()
    for place in (
        "notes",
        "own",
        "people.csv",
        "notes/deeper",
        "release.key" if "train" in command else "model",
    ):
        run(command, place, status=2)
    assert contents() == before


@posix
def test_nothing_is_written_in_a_release(run, made):
    Path("link").symlink_to("release")
    before = contents()
    for place in ("release/x", "release/a/b/c", "link/x", "absent/../release/x"):
        for command in (*WRITERS.values(), *FOLDERS):
            assert "release" in run(command, place, status=2).stderr
        for thing in (made[1], made[1].key, made[2]):
            with pytest.raises(InputError, match="handed over"):
                thing.save(place, force=True)
    assert contents() == before


@posix
def test_no_output_replaces_its_input(run):
    """Each of these inputs is veilfit's own output, which --force would otherwise replace."""
    run(WRITERS["scores"], "scores.csv")
    os.link("scores.csv", "same.csv")
    run("train release --classifier c45 -o {}", "of-scores")
    before = contents()
    for place in ("scores.csv", "same.csv"):
        assert "one of the inputs" in run("predict of-scores scores.csv -o {}", place, status=2).stderr
    again = veilfit.protect("release/data.csv", label="outcome", method="noise")
    with pytest.raises(InputError, match="one of the inputs"):
        again.save("release", force=True)
    assert contents() == before


@pytest.mark.parametrize("name", ["README.md", "data.csv", "groups.csv"])
def test_a_file_changed_in_a_release_is_neither_lost_nor_used(run, name):
    listed = json.loads(Path("release/release.json").read_text(encoding="utf-8"))["sha256"]
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path("release").iterdir()}
    assert listed == {file: files[file] for file in ("README.md", "data.csv")}
    with Path("release", name).open("a") as stream:
        stream.write("\n")
    assert f'"{name}", which would be lost' in run(WRITERS["release"], "release", status=2).stderr
    assert f'SHA-256 of "{name}"' in run("train release -o {}", "other", status=2).stderr


@pytest.mark.parametrize("attributes", [True, False], ids=["attributes", "no attributes"])
@pytest.mark.parametrize("command", [WRITERS["predictions"], WRITERS["scores"], "schema people.csv -o {}"])
def test_force_spares_what_only_looks_like_output(run, command, attributes, monkeypatch):
    if not attributes:
        monkeypatch.setattr(os, "setxattr", Mock(side_effect=OSError), raising=False)
    Path("before").mkdir()
    run(command, "before/out")
    Path("before").rename("after")
    run(command, "after/out")
    text = Path("after/out").read_bytes()
    Path("typed").write_bytes(text)
    Path("after/out").write_bytes(text + text.splitlines(True)[-1])
    before = contents()
    for place in ("typed", "after/out"):
        assert "delete it yourself" in run(command, place, status=2).stderr
    assert contents() == before


def test_force_spares_output_of_another_kind_and_a_zip_that_holds_a_model(run):
    run(WRITERS["predictions"], "out")
    run(WRITERS["scores"], "out", status=2)
    with zipfile.ZipFile("backup", "w") as archive:
        archive.write("model")
    run(WRITERS["model"], "backup", status=2)


def test_a_failure_after_a_charge_says_that_it_stands(run, monkeypatch):
    veilfit.budget("book", epsilon=100)
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[OSError(errno.ENOSPC, "") for _ in range(2)]))
    told = run(PROTECT.replace("noise", "labels --epsilon 5 --budget book -o {}"), "out", status=1).stderr
    assert "The budget book was charged" in told
    assert len(veilfit.budget("book").releases) == 1
    assert "budget" not in run(WRITERS["release"], "out", status=1).stderr


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("noise --label age", "--label is given 2 times"),
        ("noise --output=other", "--output is given 2 times"),
        ("synthetic --epsilon 1 --epsilon 9", "--epsilon is given 2 times"),
        ("synthetic --rows 100000000000", "at most 100,000,000"),
    ],
)
def test_a_slip_in_the_options_writes_nothing(run, more, cause):
    assert cause in run(PROTECT.replace("noise", more + " -o {}"), "out", status=2).stderr
    assert not Path("out").exists()


@posix
def test_no_mode_widens(run):
    Path("empty.csv").touch()
    narrow = {"empty.csv": 0o600, "model": 0o640, "release": 0o750, "release/data.csv": 0o600}
    for path, wanted in narrow.items():
        Path(path).chmod(wanted)
    Path("release.key").chmod(0o666)
    run(WRITERS["predictions"], "empty.csv")
    run(WRITERS["model"], "model")
    run(WRITERS["release"] + " --format parquet", "release")
    narrow |= {"release/data.parquet": narrow.pop("release/data.csv"), "release.key": 0o600}
    assert all(mode(path) & ~wanted == 0 for path, wanted in narrow.items())


@pytest.mark.parametrize("force", [False, True])
def test_saves_at_once_leave_one_release_with_its_own_key(made, tmp_path, monkeypatch, force):
    releases = [veilfit.protect(made[0], label="outcome", method="noise") for _ in range(3)]
    replace = os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (time.sleep(0.005), replace(old, new)))
    for folder in (tmp_path / str(number) / "release" for number in range(5)):
        with ThreadPoolExecutor(3) as pool:
            failures = [
                run.exception() for run in [pool.submit(r.save, folder, force=force) for r in releases]
            ]
        assert [type(error) for error in failures if error] == ([] if force else [InputError] * 2)
        assert veilfit.load(f"{folder}.key").release_id == veilfit.load(folder).manifest.release_id
        assert sorted(os.listdir(folder.parent)) == ["release", "release.key"]


def test_the_lock_of_a_killed_run_stops_no_one(made, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_LOCK_SECONDS", 0.05)
    program = f"import filelock, os; (lock := filelock.FileLock({atomic.LOCK!r})).acquire(); os._exit(9)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=False)
    assert os.listdir(tmp_path) == [atomic.LOCK]
    made[2].save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]


def test_a_lock_that_is_held_is_not_passed(made, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_LOCK_SECONDS", 0.05)
    with (
        atomic.locked([tmp_path]),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(InputError, match="Another run"),
    ):
        pool.submit(made[2].save, tmp_path / "model").result()
