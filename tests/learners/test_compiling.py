import importlib
import os
import sys
import time

CALLER = """
from callee import factor
from veilfit.learners.compiling import compiled

@compiled()
def result():
    return factor()
"""


def test_cached_code_is_used_until_a_file_that_it_calls_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def run(factor=None):
        if factor is not None:
            (path := tmp_path / "callee.py").write_text(
                f"import numba\nfactor = numba.njit(lambda: {factor})\n"
            )
            os.utime(path, (time.time() - 0.01,) * 2)
        for name in ("caller", "callee"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()
        result = importlib.import_module("caller").result
        return result(), sum(result.stats.cache_hits.values())

    assert [run(2), run()] == [(2, 0), (2, 1)]
    time.sleep(0.05)
    assert [run(3), run()] == [(3, 0), (3, 1)]
