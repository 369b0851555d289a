"""Running with no writable home folder, and with no OpenMP library."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from veilfit import InputError, machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these faults are Linux's")


@pytest.mark.parametrize("taken", [False, True])
def test_the_cache_goes_in_a_folder_that_no_one_else_can_write(tmp_path, monkeypatch, taken):
    usual = tmp_path / f"veilfit-{os.getuid()}"
    if taken:
        usual.mkdir()
        usual.chmod(0o777)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(machine, "_can_write", lambda _: False)
    monkeypatch.setattr(machine, "_private_folder", machine._private_folder.__wrapped__)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    machine.find_cache_folders()
    folder = Path(os.environ["NUMBA_CACHE_DIR"]).parent
    assert (folder.parent, folder.stat().st_mode & 0o777, folder == usual) == (tmp_path, 0o700, not taken)


def test_the_bundled_openmp_answers_to_the_name_that_lightgbm_asks_for():
    if not any(Path(find_spec("sklearn").origin).parents[1].glob("scikit_learn.libs/libgomp-*")):
        pytest.skip("scikit-learn was not installed from a wheel")
    program = (
        "import ctypes; from veilfit import machine; machine._load_bundled_openmp();"
        "assert ctypes.CDLL('libgomp.so.1').omp_get_max_threads() > 0; print(open('/proc/self/maps').read())"
    )
    mapped = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    (library,) = {Path(word) for word in mapped if "libgomp" in word}
    assert library.parent.name.startswith("veilfit-")
    assert not library.exists()


def test_a_lightgbm_that_cannot_load_gets_a_remedy(monkeypatch):
    def fail(_):
        raise OSError("Library not loaded: libomp.dylib")

    monkeypatch.setattr(machine, "import_module", fail)
    with pytest.raises(InputError, match="It needs OpenMP"):
        machine.import_lightgbm()
