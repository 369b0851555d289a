import threading
from itertools import count, islice

import pyarrow as pa
import pytest

from veilfit.tables.threads import map_in_threads


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)


def test_results_keep_their_order_when_a_later_one_ends_first():
    second_done = threading.Event()

    def work(item):
        assert item or second_done.wait(30)
        second_done.set()
        return -item

    assert list(map_in_threads(work, range(9))) == [-item for item in range(9)]


def test_only_a_few_items_are_taken_ahead():
    items = count()
    assert list(islice(map_in_threads(str, items), 2)) == ["0", "1"]
    assert next(items) <= 5


def test_the_first_error_is_the_one_raised():
    with pytest.raises(ValueError, match="'a'"):
        list(map_in_threads(int, ["1", "2", "a", "b", "3"]))
