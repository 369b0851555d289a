"""Putting finished files in place, so that a failure leaves what was there before."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

import filelock

from veilfit.errors import InputError

PathName = str | PathLike[str]

LOCK = ".veilfit.lock"
_LOCK_SECONDS = 30
"""The lock is held only for checks and renames, which take far less even on a network disk."""


@contextmanager
def locked(folders: Iterable[Path]) -> Iterator[None]:
    """Wait until no other run is replacing output in these folders, and hold them."""
    with ExitStack() as stack:
        # Every run takes its locks in one order, so two cannot wait for each other.
        for folder in sorted({folder for folder in folders if folder.is_dir()}):
            try:
                # The system frees this kind of lock when its process ends, however it ends.
                stack.enter_context(filelock.FileLock(folder / LOCK, timeout=_LOCK_SECONDS))
            except filelock.Timeout:
                raise InputError(f"Another run is writing in {folder}. Try again when it ends.") from None
            except OSError as error:
                raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
            stack.callback(_remove_lock, folder / LOCK)
        yield


def _remove_lock(path: Path) -> None:
    """Leave no file behind. It goes while it is held; a run that had opened it notices, and makes another."""
    with suppress(OSError):
        path.unlink()


@contextmanager
def scratch(*parents: Path) -> Iterator[list[Path]]:
    """Give a private folder on the file system of each parent, so that renaming out of it is atomic."""
    existing = [next(place for place in (parent, *parent.parents) if place.is_dir()) for parent in parents]
    folders = [place / f".veilfit-{secrets.token_hex(6)}.partial" for place in existing]
    try:
        for folder in folders:
            try:
                folder.mkdir(mode=0o700)
            except OSError as error:
                raise InputError(f"Cannot write in {folder.parent}: {error.strerror}.") from None
        yield folders
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


def _narrow(draft: Path, earlier: Sequence[Path]) -> None:
    """Let no one open `draft` who could not open all of `earlier`."""
    for old in map(Path.stat, earlier):
        mode = stat.S_IMODE(draft.stat().st_mode) & (old.st_mode | stat.S_ISGID)
        if old.st_gid != draft.stat().st_gid:
            try:
                os.chown(draft, -1, old.st_gid)
            except OSError:
                mode &= ~stat.S_IRWXG
        if mode != stat.S_IMODE(draft.stat().st_mode):
            draft.chmod(mode)


def commit(drafts: Sequence[Path], targets: Sequence[Path]) -> None:
    """Rename each draft to its target, all or none, with no wider mode than what it replaces."""
    for draft, target in zip(drafts, targets, strict=True):
        if target.is_dir():
            for file in draft.iterdir():
                # A new name, such as data.parquet after data.csv, takes the narrowest mode of the old files.
                _narrow(file, [same] if (same := target / file.name).exists() else list(target.iterdir()))
        if target.exists():
            _narrow(draft, [target])
    if len(drafts) == 1 and drafts[0].is_file():
        os.replace(drafts[0], targets[0])
        return
    # No system call swaps several paths at once. The earlier ones step aside under a name that a person
    # will find if the process is killed between two renames.
    suffix = f".previous-{secrets.token_hex(3)}"
    aside = [
        (target, target.with_name(target.name + suffix)) for target in reversed(targets) if target.exists()
    ]
    moves = [*aside, *zip(drafts, targets, strict=True)]
    try:
        for old, new in moves:
            os.replace(old, new)
    except BaseException:
        for old, new in reversed(moves):
            if new.exists() and not old.exists():
                os.replace(new, old)
        raise
    for _, previous in aside:
        if previous.is_dir():
            shutil.rmtree(previous)
        else:
            previous.unlink()
