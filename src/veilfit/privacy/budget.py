"""The budget file: what the releases about one population have cost together.

The releases are composed as a privacy filter, so each one's epsilon may be chosen after seeing the earlier
ones. As within a release, half of the limit's delta pays for thresholds and half converts rho to epsilon. That
split is fixed in advance, which the filter needs.

The file is an SQLite database. A charge is one transaction that reads the account, checks the limit and adds a
row, so a kill leaves it whole, and simultaneous runs take turns.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from datetime import UTC, datetime
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from veilfit.errors import InputError, counted
from veilfit.privacy import mechanisms
from veilfit.privacy.accountant import threshold_delta, total_rho
from veilfit.privacy.guarantee import Guarantee, GuaranteeKind, Unit
from veilfit.tables.spelling import name_positions

_APPLICATION = int.from_bytes(b"veil")
_VERSION = 2
"""Version 1 did not record a release's columns. Its file gains them, empty, at its next charge."""
_WAIT_SECONDS = 60
_MIXED = {
    "label": "Each release publishes every column but its own label, so together they would hide neither.",
    "person": "Their epsilons protect different units, and cannot be added.",
}
_TABLES = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
CREATE TABLE budget (epsilon REAL NOT NULL, delta REAL NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE releases (
    date TEXT NOT NULL, method TEXT NOT NULL, guarantee TEXT NOT NULL, unit TEXT NOT NULL,
    epsilon REAL NOT NULL, delta REAL NOT NULL, id TEXT NOT NULL, label TEXT, person TEXT
);
"""


@dataclass(frozen=True)
class Loss:
    epsilon: float
    delta: float

    def __str__(self) -> str:
        return f"epsilon {self.epsilon:.4g}, delta {self.delta:.3g}"


@dataclass(frozen=True)
class Entry:
    """One release that was charged."""

    date: str
    method: str
    guarantee: GuaranteeKind
    unit: Unit
    epsilon: float
    delta: float
    id: str
    label: str | None = None
    person: str | None = None
    """The names of the two columns. None if there was none, or if version 1 charged the release."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def protects(self) -> str:
        """What neighbouring tables differ by. Only releases that agree in this can be composed."""
        if self.guarantee == "differential privacy":
            return f"a {self.unit}"
        return "a row's label" if self.unit == "row" else "a person's labels"


@dataclass(frozen=True)
class Budget:
    """A budget file's account, as it stood when it was read. `veilfit.budget` returns one.

    Attributes
    ----------
    limit, spent
        Each has an ``epsilon`` and a ``delta``. `spent` is the guarantee of all the releases together. If they
        were chosen after seeing earlier ones, rely on `limit` instead.
    releases : tuple
        Each has a ``date``, ``method``, ``guarantee``, ``unit``, ``epsilon``, ``delta`` and ``id``, and the
        names of its ``label`` and ``person`` columns.
    """

    limit: Loss
    releases: tuple[Entry, ...] = ()

    @cached_property
    def spent(self) -> Loss:
        """The least epsilon that holds for all the releases together, with its delta."""
        bounds = self._bounds()
        return min(filter(self._allows, bounds), key=lambda loss: loss.epsilon, default=bounds[0])

    def to_dict(self) -> dict[str, Any]:
        """Return the account as JSON values."""
        releases = [entry.to_dict() for entry in self.releases]
        return {"limit": asdict(self.limit), "spent": asdict(self.spent), "releases": releases}

    def __str__(self) -> str:
        lines = [
            f"Limit: {self.limit}.",
            f"Spent: {self.spent}, on {counted(len(self.releases), 'release')}.",
        ]
        if self.releases:
            named = ", ".join(f'--{role} "{name}"' for role, name in self._secret_columns().items())
            lines.append(f"The budget protects {self.releases[0].protects}{f' ({named})' if named else ''}.")
        lines += [
            f"  {entry.date}  {entry.id}  {entry.method}: {Loss(entry.epsilon, entry.delta)}"
            for entry in self.releases
        ]
        return "\n".join(lines)

    def _secret_columns(self) -> dict[str, str]:
        """Return the columns that define what is protected, as far as the releases have recorded them.

        The label is one of them only under label privacy, where every other column is published.
        """
        named: dict[str, str] = {}
        for entry in self.releases:
            if entry.label is not None and entry.guarantee == "label differential privacy":
                named.setdefault("label", entry.label)
            if entry.person is not None:
                named.setdefault("person", entry.person)
        return named

    def _bounds(self) -> list[Loss]:
        """Return what each way of composing gives for the releases."""
        added = Loss(_sum(e.epsilon for e in self.releases), _sum(e.delta for e in self.releases))
        if len(self.releases) < 2 or not self.limit.delta:
            return [added]
        pure = [e.epsilon for e in self.releases if e.guarantee == "label differential privacy"]
        rhos = [total_rho(e.epsilon, e.delta) for e in self.releases if e.guarantee == "differential privacy"]
        conversion = self.limit.delta - threshold_delta(self.limit.delta)
        composed = Loss(
            mechanisms.composed_epsilon(rhos, pure, conversion),
            _sum([conversion, threshold_delta(added.delta)]),
        )
        return [composed] if rhos else [added, composed]

    def _allows(self, loss: Loss) -> bool:
        return loss.epsilon <= self.limit.epsilon and loss.delta <= self.limit.delta

    def _with(self, entry: Entry, path: Path) -> "Budget":
        """Return the account with one more release, or refuse."""
        if self.releases and (protects := self.releases[0].protects) != entry.protects:
            raise InputError(
                f"The budget {path} protects {protects}, and this release protects {entry.protects}, so their "
                "epsilons cannot be added. Use the same --person and kind of method, or a budget of its own."
            )
        for role, name in self._secret_columns().items():
            if name_positions([given := str(getattr(entry, role))], [name]) != [0]:
                raise InputError(
                    f'The budget {path} was charged with --{role} "{name}", and this has --{role} "{given}". '
                    f'{_MIXED[role]} Nothing was charged. Use --{role} "{name}"; if that column has only changed '
                    "its name, give it the old one."
                )
        after, own = replace(self, releases=(*self.releases, entry)), Loss(entry.epsilon, entry.delta)
        if not (self._allows(own) and self._allows(after.spent)):
            lower = "--delta" if max(after.spent.delta, own.delta) > self.limit.delta else "--epsilon"
            raise InputError(
                f"This release ({own}) would pass the limit of the budget {path} ({self.limit}), of which "
                f"{self.spent} is spent. Nothing was charged or written. Try a smaller {lower}."
            )
        return after

    def _checksum(self) -> str:
        """SQLite does not notice a changed number or a lost row."""
        entries = [astuple(entry)[: None if entry.label or entry.person else -2] for entry in self.releases]
        return hashlib.sha256(json.dumps([astuple(self.limit), entries]).encode()).hexdigest()


def _sum(values: Iterable[float]) -> float:
    """Add numbers as they were typed, so that three releases at 0.1 fit in 0.3."""
    return float(sum(Fraction(repr(value)) for value in values))


def write_budget(path: Path, limit: Loss) -> None:
    """Write a new file, with nothing spent."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TABLES)
        database.execute("INSERT INTO budget VALUES (?, ?, ?)", (*astuple(limit), Budget(limit)._checksum()))


def read_budget(path: Path) -> Budget:
    with _transaction(path, "DEFERRED") as (_, account):
        return account


def check_charge(
    path: Path, method: str, promised: Guarantee | None, *, label: str | None, person: str | None
) -> None:
    """Refuse now, before long work, what `charge` is sure to refuse after it."""
    account = read_budget(path)
    if promised is None:
        raise InputError(
            f"This {method} release has no differential privacy, so no budget can account for it. Leave out "
            "--budget, or choose a method with --epsilon."
        )
    if promised.kind == "label differential privacy":
        promised = replace(promised, delta=0.0)  # Declared classes need none.
    account._with(_entry(method, promised, "", label, person), path)


def charge(
    path: Path, method: str, guarantee: Guarantee, release_id: str, *, label: str | None, person: str | None
) -> Budget:
    """Store a release's cost on the disk, or refuse it. Return the account with it."""
    entry = _entry(method, guarantee, release_id, label, person)
    with _transaction(path, "IMMEDIATE") as (database, account):
        after = account._with(entry, path)
        if database.execute("PRAGMA user_version").fetchone() == (1,):
            database.execute("ALTER TABLE releases ADD COLUMN label TEXT")
            database.execute("ALTER TABLE releases ADD COLUMN person TEXT")
            database.execute(f"PRAGMA user_version = {_VERSION}")
        database.execute("INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(entry))
        database.execute("UPDATE budget SET checksum = ?", (after._checksum(),))
    return after


def _entry(
    method: str, guarantee: Guarantee, release_id: str, label: str | None, person: str | None
) -> Entry:
    assert guarantee.epsilon is not None
    date = datetime.now(UTC).isoformat(timespec="seconds")
    loss = float(guarantee.epsilon), float(guarantee.delta)
    return Entry(date, method, guarantee.kind, guarantee.unit, *loss, release_id, label, person)


@contextmanager
def _transaction(path: Path, kind: str) -> Iterator[tuple[sqlite3.Connection, Budget]]:
    """Open a file that exists, and commit if the block succeeds. IMMEDIATE keeps other writers out until then."""
    if not os.path.isfile(path):
        raise InputError(
            f"There is no budget file {path}. Check the name. If this population has had no release, start one "
            f"with `veilfit budget {path} --epsilon E --delta D`."
        )
    try:
        address = f"{path.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as database:
            # EXTRA also syncs the folder, without which a power cut could undo a commit.
            database.executescript(f"PRAGMA synchronous = EXTRA; PRAGMA trusted_schema = OFF; BEGIN {kind}")
            yield database, _account(database, path)
            database.commit()
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _damaged(path) from None
        raise InputError(f"Cannot use the budget {path}: {error}. No release was written.") from None


def _account(database: sqlite3.Connection, path: Path) -> Budget:
    try:
        ((application, version),) = database.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        )
        if application == _APPLICATION and version > _VERSION:
            raise InputError(f"The budget {path} is from a later veilfit. Upgrade to use it.")
        ((epsilon, delta, checksum),) = database.execute("SELECT epsilon, delta, checksum FROM budget")
        entries = tuple(Entry(*row) for row in database.execute("SELECT * FROM releases ORDER BY rowid"))
        account = Budget(Loss(epsilon, delta), entries)
        if application == _APPLICATION and account._checksum() == checksum:
            return account
    except InputError:
        raise
    except (TypeError, ValueError):
        pass
    raise _damaged(path)


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a budget file, so there is no telling what has been spent. Restore it "
        "from a copy that holds every release."
    )
