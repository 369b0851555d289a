import os
import signal
import subprocess
import sys

import pytest

import veilfit
from veilfit import InputError


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def earlier(people, tmp_path):
    """Save a release, and return another to put in its place."""
    veilfit.protect(people, label="outcome", method="pca").save(tmp_path / "release")
    return veilfit.protect(people, label="outcome", method="noise")


def test_only_force_replaces(earlier, tmp_path):
    with pytest.raises(InputError, match="--force"):
        earlier.save(tmp_path / "release")
    earlier.save(tmp_path / "release", force=True, format="parquet")
    assert sorted(contents(tmp_path)) == [
        "release.key",
        "release/README.md",
        "release/data.parquet",
        "release/release.json",
    ]
    assert veilfit.load(tmp_path / "release.key").method == "noise"


def test_force_spares_a_folder_of_other_files(earlier, tmp_path):
    (tmp_path / "release" / "thesis.tex").touch()
    with pytest.raises(InputError, match=r'"thesis\.tex", which would be lost'):
        earlier.save(tmp_path / "release", force=True)


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupt_at_any_rename_restores_the_earlier_output(earlier, tmp_path, monkeypatch, failing):
    before, replace, calls = contents(tmp_path), os.replace, iter(range(100))

    def interrupted(old, new):
        replace(old, new)
        # A kill could come at any of these moments, so at each a release must have its own key.
        if (tmp_path / "release").exists():
            assert veilfit.load(tmp_path / "release.key").method == veilfit.load(tmp_path / "release").method
        if next(calls) == failing:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        earlier.save(tmp_path / "release", force=True)
    assert contents(tmp_path) == before


FAULTS = {
    "full disk": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))",
    **{
        name: "import os, signal, pyarrow.csv;"
        f"pyarrow.csv.write_csv = lambda *_: os.kill(os.getpid(), signal.{name})"
        for name in ("SIGTERM", "SIGKILL")
    },
}


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_process_that_fails_while_writing(earlier, people, tmp_path, fault):
    people.to_csv(tmp_path / "people.csv", index=False)
    before = contents(tmp_path)
    program = [sys.executable, "-B", "-c", f"{FAULTS[fault]}; from veilfit.cli.main import main; main()"]
    words = ["protect", "people.csv", "--label", "outcome", "--method", "noise", "-o", "release", "--force"]
    result = subprocess.run([*program, *words], cwd=tmp_path, capture_output=True, text=True)
    after = contents(tmp_path)
    if fault == "SIGKILL":
        assert result.returncode == -signal.SIGKILL
        (draft,) = {path.parent for path in tmp_path.glob(".*.partial/release")}
        assert draft.stat().st_mode & 0o777 == 0o700
        after = {name: data for name, data in after.items() if ".partial" not in name}
    else:
        assert result.returncode == 1
        assert "Earlier output is unchanged" in result.stderr
    assert after == before
