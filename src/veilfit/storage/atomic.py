"""Writing output so that a failure leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

from veilfit.errors import InputError, listing

PathName = str | PathLike[str]


def check_output(path: PathName, force: bool, *, holding: Sequence[str] | None = None) -> Path:
    """Refuse a place that cannot or must not be written. Call it before long work, too.

    `holding` marks the output as a folder, and names all the files that one may hold to be replaced.
    """
    target = Path(path)
    if file := next((parent for parent in target.parents if parent.is_file()), None):
        raise InputError(f"Cannot write {target}: {file} is a file, not a folder.")
    if target.is_dir():
        if holding is None:
            raise InputError(f"{target} is a folder. Name a file to write.")
        entries = {entry.name for entry in target.iterdir()} - {".DS_Store"}
        if foreign := sorted(entries - set(holding)):
            raise InputError(
                f"The folder {target} holds {listing(foreign)}, which would be lost. Choose another."
            )
        if not entries:
            return target
    elif target.exists() and (holding is not None or not target.is_file()):
        raise InputError(
            f"{target} exists and is not {'an ordinary file' if holding is None else 'a folder'}."
        )
    if target.exists() and not force:
        raise InputError(f"{target} exists already. Pass --force to replace it.")
    return target


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """Give a private folder on the same file system as `parent`, so that renaming out of it is atomic."""
    folder = parent / f".veilfit-{secrets.token_hex(6)}.partial"
    try:
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(f"Cannot write in {parent}: {error.strerror}.") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(*targets: Path) -> Iterator[list[Path]]:
    """Give a path to write for each target, and move them all into place if the block succeeds.

    The first target appears first and leaves last, so a key listed before its release is there whenever
    the release is.
    """
    resolved = [target.resolve() for target in targets]
    with ExitStack() as stack:
        drafts = [stack.enter_context(_scratch(target.parent)) / target.name for target in resolved]
        yield drafts
        _commit(drafts, resolved)


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """Give an empty folder whose entries move into `folder` if the block succeeds. Other files there stay."""
    folder = folder.resolve()
    with _scratch(folder if folder.is_dir() else folder.parent) as scratch:
        yield scratch
        drafts = sorted(scratch.iterdir())
        folder.mkdir(exist_ok=True)
        _commit(drafts, [folder / draft.name for draft in drafts])


def _commit(drafts: Sequence[Path], targets: Sequence[Path]) -> None:
    for draft in drafts:
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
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
