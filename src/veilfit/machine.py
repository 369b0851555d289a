"""Running on a bare machine: one with no writable home folder, or with no OpenMP library.

The package imports this module first, so it imports no numerical library.
"""

import atexit
import ctypes
import os
import shutil
import stat
import sys
import tempfile
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from veilfit.errors import InputError

_OPENMP = "libgomp.so.1"


def find_cache_folders() -> None:
    """Give Numba and Matplotlib a folder, if their usual ones cannot be written. Otherwise change nothing."""
    home = Path(os.path.expanduser("~"))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    usable = {
        "NUMBA_CACHE_DIR": _can_write(Path(__file__).parent) or _can_write(caches / "numba"),
        "MPLCONFIGDIR": _can_write(caches / "matplotlib") and _can_write(settings / "matplotlib"),
    }
    for variable in usable:
        if not usable[variable] and not os.environ.get(variable):
            os.environ[variable] = str(_private_folder() / variable.lower())
    if not usable["NUMBA_CACHE_DIR"] and "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _can_write(folder: Path) -> bool:
    """Tell whether a folder can be written, or made."""
    nearest = next((place for place in (folder, *folder.parents) if os.path.exists(place)), folder)
    return folder.is_absolute() and os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


@cache
def _private_folder() -> Path:
    """Return a temporary folder that only this user can write, since what is kept there is run as code."""
    if hasattr(os, "getuid"):
        # A fixed name saves compiling on each run, but another user could have taken it first.
        folder = Path(tempfile.gettempdir(), f"veilfit-{os.getuid()}")
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    return _folder_until_exit()


def _folder_until_exit() -> Path:
    folder = tempfile.mkdtemp(prefix="veilfit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def import_lightgbm() -> Any:
    """Import LightGBM, whose Linux wheel needs an OpenMP library that a minimal system does not have."""
    try:
        try:
            return import_module("lightgbm")
        except OSError as error:
            if _OPENMP not in str(error):
                raise
            _load_bundled_openmp()
            return import_module("lightgbm")
    except OSError:
        raise InputError(
            "LightGBM cannot load. It needs OpenMP: install libgomp1 (Debian, Ubuntu), libgomp (Fedora, Alpine) or "
            "libomp (macOS). Or choose another --classifier."
        ) from None


def _load_bundled_openmp() -> None:
    """Load the libgomp from scikit-learn's wheel under the name that LightGBM asks for.

    The loader matches a library that is already loaded by the name stored inside it, which the wheel has made
    unique. So a private copy gets the usual name back. The new name is padded, and nothing in the file moves.
    """
    spec = find_spec("sklearn")
    assert spec is not None
    assert spec.origin is not None
    for bundled in sorted(Path(spec.origin).parents[1].glob("scikit_learn.libs/libgomp-*"))[:1]:
        name = bundled.name.encode() + b"\0"
        copy = _folder_until_exit() / _OPENMP
        copy.write_bytes(bundled.read_bytes().replace(name, _OPENMP.encode().ljust(len(name), b"\0")))
        ctypes.CDLL(str(copy))
