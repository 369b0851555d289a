"""The file that keeps a budget. `privacy.budget` decides what fits in it.

It is an SQLite database. A charge is one transaction that reads the account, checks the limit and adds a row, so
a kill leaves it whole, and simultaneous runs take turns.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, replace
from datetime import UTC, datetime
from pathlib import Path

from veilfit.errors import InputError
from veilfit.privacy.budget import Budget, Entry, Loss, charged
from veilfit.privacy.guarantee import Guarantee

_APPLICATION = int.from_bytes(b"veil")
_VERSION = 2
"""Version 1 did not record a release's columns. Its file gains them, empty, at its next charge."""
_WAIT_SECONDS = 60
_TABLES = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
CREATE TABLE budget (epsilon REAL NOT NULL, delta REAL NOT NULL, checksum TEXT NOT NULL);
CREATE TABLE releases (
    date TEXT NOT NULL, method TEXT NOT NULL, guarantee TEXT NOT NULL, unit TEXT NOT NULL,
    epsilon REAL NOT NULL, delta REAL NOT NULL, id TEXT NOT NULL, label TEXT, person TEXT
);
"""


def write_budget(path: Path, limit: Loss) -> None:
    """Write a new file, with nothing spent."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TABLES)
        database.execute("INSERT INTO budget VALUES (?, ?, ?)", (*astuple(limit), _checksum(Budget(limit))))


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
    charged(account, _entry(method, promised, "", label, person), path)


def charge(
    path: Path, method: str, guarantee: Guarantee, release_id: str, *, label: str | None, person: str | None
) -> Budget:
    """Store a release's cost on the disk, or refuse it. Return the account with it."""
    entry = _entry(method, guarantee, release_id, label, person)
    with _transaction(path, "IMMEDIATE") as (database, account):
        after = charged(account, entry, path)
        if database.execute("PRAGMA user_version").fetchone() == (1,):
            database.execute("ALTER TABLE releases ADD COLUMN label TEXT")
            database.execute("ALTER TABLE releases ADD COLUMN person TEXT")
            database.execute(f"PRAGMA user_version = {_VERSION}")
        database.execute("INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(entry))
        database.execute("UPDATE budget SET checksum = ?", (_checksum(after),))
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
        if application == _APPLICATION and _checksum(account) == checksum:
            return account
    except InputError:
        raise
    except (TypeError, ValueError):
        pass
    raise _damaged(path)


def _checksum(account: Budget) -> str:
    """SQLite does not notice a changed number or a lost row."""
    entries = [astuple(entry)[: None if entry.label or entry.person else -2] for entry in account.releases]
    return hashlib.sha256(json.dumps([astuple(account.limit), entries]).encode()).hexdigest()


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a budget file, so there is no telling what has been spent. Restore it "
        "from a copy that holds every release."
    )
