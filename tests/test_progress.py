import io
import sys
import time

import pytest

from veilfit import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def work(monkeypatch, stream, patience):
    """Do half of a task, wait up to `patience` seconds for it to be drawn, and return what was written."""
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    with progress.task("Comparing"), progress.task("Reading\x1b", 4) as advance:
        advance(2)
        end = time.monotonic() + patience
        while "50%" not in stream.getvalue() and time.monotonic() < end:
            time.sleep(0.005)
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_long_work_is_shown_and_then_erased(monkeypatch, stream):
    *_, drawn, erased, rest = work(monkeypatch, stream(), 30).split("\r")
    assert drawn.endswith("] Comparing > Reading 50%")
    assert (erased, rest) == (" " * len(drawn), "")


def test_a_log_or_a_user_who_asks_gets_nothing(monkeypatch):
    assert work(monkeypatch, io.StringIO(), 0.05) == ""
    monkeypatch.setenv("VEILFIT_PROGRESS", "0")
    assert work(monkeypatch, Terminal(), 0.05) == ""
