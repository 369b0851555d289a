"""No verb and no `save` destroys a user's file, writes into a release, or widens a mode."""

import os
import shlex
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def test_a_file_added_to_a_release_is_not_lost(run):
    Path("release/README.md").write_text("# What I did with it\n")
    assert '"README.md", which would be lost' in run(WRITERS["release"], "release", status=2).stderr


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


def test_a_lock_that_is_never_freed_is_named(made, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_LOCK_SECONDS", 0.05)
    with (
        atomic.locked([tmp_path]),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(InputError, match=atomic.LOCK),
    ):
        pool.submit(made[2].save, tmp_path / "model").result()
