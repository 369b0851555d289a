"""Where output may go. Every file that veilfit writes for a user is an `Output`, and is held to these rules."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from veilfit.errors import InputError, listing
from veilfit.storage.atomic import PathName, commit, locked, scratch
from veilfit.storage.recognition import foreign_entries, is_earlier_output, is_release, keep_receipt, receipt


def input_paths(*inputs: Any) -> tuple[Path, ...]:
    """Return those of a job's arguments that are paths, made absolute. Lists are searched too."""
    found: list[Path] = []
    for value in inputs:
        if isinstance(value, str | os.PathLike):
            found.append(Path(value).absolute())
        elif isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike):
            found += input_paths(*value)
    return tuple(found)


@dataclass(frozen=True)
class Output:
    """A file, or a release's folder, that is to be written."""

    path: PathName
    kind: str
    """What it is, as a message would call it: "report", "table of predictions". Any noun will do."""
    force: bool
    """Whether to replace an earlier output of this kind, or an empty file. Nothing else is ever replaced."""
    inputs: Collection[Path] = ()
    """The files and folders that it is made from."""

    @property
    def target(self) -> Path:
        """The place that is written, with links followed."""
        return Path(os.path.realpath(self.path))

    def _check_place(self) -> None:
        path, target = self.path, self.target
        if file := next((parent for parent in target.parents if parent.is_file()), None):
            raise InputError(f"Cannot write {path}: {file} is a file, not a folder.")
        keep_out_of_releases(path)
        for source in self.inputs:
            if _within(target, source) or _within(source, target):
                raise InputError(f"{path} is, holds or lies inside one of the inputs. Write somewhere else.")

    def _check_contents(self) -> None:
        path, target = self.path, self.target
        if not target.exists():
            return
        if self.kind != "release":
            if target.is_dir():
                raise InputError(f"{path} is a folder. Name a file to write.")
            if not target.is_file():
                raise InputError(f"{path} exists and is not an ordinary file.")
            if target.stat().st_size and not is_earlier_output(target, self.kind):
                raise InputError(
                    f"{path} exists already, and is not an earlier veilfit {self.kind} as it was written, so even "
                    "--force does not replace it. Choose another name, or delete it yourself."
                )
        elif not target.is_dir():
            raise InputError(f"{path} exists and is not a folder.")
        elif not os.access(target, os.R_OK | os.W_OK | os.X_OK):
            raise InputError(f"The folder {path} is not writable. Choose another.")
        elif foreign := foreign_entries(target):
            raise InputError(
                f"The folder {path} holds {listing(foreign)}, which would be lost, and which veilfit cannot prove "
                "that it wrote. Choose another folder, or delete this one yourself."
            )
        elif not is_release(target):
            return
        if not self.force:
            raise InputError(f"{path} exists already. Pass --force to replace it.")


def keep_out_of_releases(path: PathName) -> None:
    """Refuse a place inside a release, at any depth."""
    # Whoever copies a release may follow the links in it, so the path counts as typed, too.
    for folder in (*Path(os.path.realpath(path)).parents, *Path(os.path.abspath(path)).parents):
        if is_release(folder):
            raise InputError(f"{path} is in a release, {folder}, which is handed over. Write somewhere else.")


def _within(path: Path, place: Path) -> bool:
    """Tell whether `path` is `place` or lies under it, however either is spelt or linked."""
    whole = Path(os.path.realpath(path))
    return place.exists() and any(part.exists() and part.samefile(place) for part in (whole, *whole.parents))


@contextmanager
def _allowed(outputs: Collection[Output]) -> Iterator[None]:
    """Refuse the outputs, or keep other runs from replacing them until the block ends."""
    try:
        for output in outputs:
            output._check_place()
        with locked(output.target.parent for output in outputs):
            for output in outputs:
                output._check_contents()
            yield
    except PermissionError as error:
        raise InputError(f"Cannot write {listing(o.path for o in outputs)}: {error.strerror}.") from None


def check(*outputs: Output) -> None:
    """Refuse now, before long work, what `writing` would refuse after it."""
    with _allowed(outputs):
        pass


@contextmanager
def writing(*outputs: Output) -> Iterator[list[Path]]:
    """Give a draft to write for each output, and move them all into place if the block succeeds.

    The first appears first and leaves last, so a key listed before its release is there whenever the release is.
    """
    check(*outputs)
    with scratch(*(output.target.parent for output in outputs)) as folders:
        drafts = [folder / output.target.name for folder, output in zip(folders, outputs, strict=True)]
        yield drafts
        _publish(drafts, outputs)


def write_text(output: Output, text: str, *, private: bool = False) -> None:
    """Write one file of text. Only its owner can read a `private` one."""
    with writing(output) as (draft,):
        draft.touch(0o600 if private else 0o666)
        draft.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def writing_files(folder: Path, kind: str, force: bool) -> Iterator[Path]:
    """Like `writing`, for files whose names are not known yet. Other files in `folder` stay."""
    with scratch(folder.resolve()) as (place,):
        yield place
        drafts = sorted(place.iterdir())
        _publish(drafts, [Output(folder / draft.name, kind, force) for draft in drafts])


def _publish(drafts: list[Path], outputs: Collection[Output]) -> None:
    for draft in drafts:
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
    for output in outputs:
        output.target.parent.mkdir(parents=True, exist_ok=True)
    receipts = [receipt(draft, output.kind) for draft, output in zip(drafts, outputs, strict=True)]
    # Another run may have written there since the first check.
    with _allowed(outputs):
        commit(drafts, [output.target for output in outputs])
        for output, text in zip(outputs, receipts, strict=True):
            if text:
                keep_receipt(output.target, text)
