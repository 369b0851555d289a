"""An svmlight file under a guarantee: its columns rest on noisy counts and the schema alone."""

import numpy as np
import pytest

import veilfit
from veilfit.errors import InputError, VeilfitWarning
from veilfit.privacy.accountant import Noisy
from veilfit.privacy.width import with_private_width
from veilfit.tables.source import open_source


class Noiseless:
    """Answers exactly, claims noise of 10, and keeps what it was asked."""

    rho = 1.0

    def __init__(self):
        self.asked = []

    def gaussian(self, purpose, exact, squared_sensitivity, rho):
        self.asked.append((exact, squared_sensitivity))
        return Noisy(exact.astype(float), 10.0)


@pytest.fixture
def found(tmp_path):
    def find(lines, most=1_000, **reading):
        (path := tmp_path / "t.svm").write_text("\n".join(lines))
        accountant = Noiseless()
        source = with_private_width(open_source(path, strict=True, **reading), accountant, most)
        return source, accountant.asked

    return find


def columns(first, last):
    return [*(f"x{index}" for index in range(first, last + 1)), "label"]


@pytest.mark.parametrize(("first", "last"), [(1, 1), (0, 7), (1, 123), (1, 784), (0, 999)])
def test_the_columns_that_many_rows_reach_are_found_exactly(found, first, last):
    pairs = " ".join(f"{index}:1" for index in sorted({first, last}))
    assert found([f"1 {pairs}", "0"] * 50)[0].names == columns(first, last)


@pytest.mark.parametrize("person", [False, True])
@pytest.mark.parametrize("odd", ["0:1 1:-1", "1:-1 14:1", "1:-1 900000:1", f"1:-1 {2**70}:1 {2**71}:1"])
def test_one_unit_moves_each_count_by_one_at_most(found, odd, person):
    lines, reading = [f"1 1:{n} 13:1" for n in range(1, 60)], {"person": "x1" if person else None}
    source, asked = found(lines, **reading)
    with pytest.warns(VeilfitWarning, match="Only the columns x1 to x13"):
        other, again = found([f"0 {odd}"] * (100 if person else 1) + lines, **reading)
    assert other.names == source.names
    assert next(other.parts[0].batches()).column("x1")[0] == -1
    moves = [((b - a) ** 2).sum() / bound for (a, bound), (b, _) in zip(asked, again, strict=True)]
    assert max(moves) == 1


def test_the_schema_and_the_options_have_their_say(found):
    lines = ["1 1:2 5:1"] * 50
    assert found(lines, schema={"columns": {"x0": {}, "x9": {}}})[0].names == columns(0, 9)
    assert found(lines, drop=["x1", "x77"])[0].names == columns(2, 5)
    assert found(lines[:2], schema={"columns": {"x5": {}}})[0].names == columns(1, 5)
    with pytest.raises(InputError, match="Declare the last one"):
        found(lines[:2])
    with pytest.warns(VeilfitWarning, match="at most 3"):
        assert found(lines, most=3)[0].names == columns(1, 3)


def test_a_partitioned_folder_keeps_its_columns(tmp_path):
    for site, pair in (("a", "2:5"), ("b", "3:7")):
        (folder := tmp_path / f"site={site}").mkdir()
        (folder / "t.svm").write_text(f"1 {pair}\n" * 50)
    source = with_private_width(open_source(tmp_path, strict=True), Noiseless(), 1_000)
    assert source.names == [*columns(1, 3), "site"]
    assert [next(part.batches()).column("x3")[0] for part in source.parts] == [0, 7]


@pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
@pytest.mark.parametrize("method", ["synthetic", "pca"])
def test_a_bare_file_is_released_and_the_search_is_charged(tmp_path, method):
    lines = [f"{n % 2} 1:{n % 7} 4:{n % 2 + 1}" for n in np.arange(300)] + ["1 123456:1"]
    (path := tmp_path / "t.svm").write_text("\n".join(lines))
    release = veilfit.protect(path, label="label", method=method, epsilon=10)
    assert release.key.schema.names[:4] == columns(1, 4)[:4]
    assert len(release.key.schema) < 1_000
    assert release.manifest.details["charges"][0]["for"] == "columns"
