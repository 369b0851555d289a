"""Break each mechanism, sensitivity and bound of the privacy code in turn, and see that a test fails.

python tests/privacy/break_each.py [WORD ...]

With words, only the breaks whose file or name holds one of them are tried. Run it after any change to privacy/,
and add a break for each new bound. It is too slow for CI. No file is changed: each break is applied to the
source as it is imported, in a forked process, so this needs Linux or macOS.
"""

import importlib
import os
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parents[1] / "src" / "veilfit"
LIBRARIES = ("pytest", "hypothesis", "pandas", "pyarrow.csv", "scipy.stats", "sklearn.linear_model", "numba")
"""Imported once, before the forks."""


@dataclass(frozen=True)
class Break:
    file: str
    name: str
    old: str
    new: str
    tests: str
    """A test file, and after a space the expression for pytest's -k, if any."""

    def source(self):
        text = (PACKAGE / self.file).read_text(encoding="utf-8")
        if text.count(self.old) != 1:
            sys.exit(f'{self.file} must hold the text of "{self.name}" once. Bring breaks.toml up to date.')
        return text.replace(self.old, self.new)


def read_breaks():
    files = tomllib.loads((HERE / "breaks.toml").read_text(encoding="utf-8"))
    return [Break(file, name, *fields) for file, breaks in files.items() for name, fields in breaks.items()]


def run_tests(tests, broken=None):
    """Return pytest's exit status, and its line about the first failure."""
    import pytest

    with tempfile.TemporaryFile("w+") as log:
        if not (child := os.fork()):
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            if broken is not None:
                path, code = PACKAGE / broken.file, SourceFileLoader.get_code
                compiled = compile(broken.source(), path, "exec")
                SourceFileLoader.get_code = lambda loader, name: (
                    compiled if Path(loader.path).resolve() == path else code(loader, name)
                )
            file, _, chosen = tests.partition(" ")
            status = pytest.main(
                [str(HERE / file), "-k", chosen, "-xq", "--tb=line", "-p", "no:cacheprovider"]
            )
            sys.stdout.flush()
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        return status, next((line.strip() for line in log if line.startswith(("FAILED", "ERROR"))), "")


def main(words):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", COLUMNS="250")
    sys.path.insert(0, str(PACKAGE.parent))
    for library in LIBRARIES:
        importlib.import_module(library)
    breaks = [one for one in read_breaks() if not words or any(w in f"{one.file} {one.name}" for w in words)]
    for one in breaks:
        one.source()
    for tests in dict.fromkeys(one.tests for one in breaks):
        if (outcome := run_tests(tests))[0]:
            sys.exit(f"{tests} does not pass even unbroken: {outcome}")
    missed = 0
    for one in breaks:
        status, failure = run_tests(one.tests, one)
        # Any status but 1 means that the tests passed, or could not run at all.
        missed += status != 1
        verdict = "caught" if status == 1 else "MISSED"
        print(f"{verdict}  {one.file}: {one.name}\n        {failure.partition('::')[2]}", flush=True)
    print(f"{len(breaks) - missed} of {len(breaks)} breaks were caught.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
