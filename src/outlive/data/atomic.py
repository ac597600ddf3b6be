"""Files appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from outlive.errors import DataError

PathLike: TypeAlias = str | os.PathLike[str]
_Identity: TypeAlias = tuple[int, int, int]

_read: set[_Identity | None] = set()
_written: set[_Identity | None] = set()


def protect(path: PathLike) -> None:
    """Note that this process has read data from `path`, so that no output replaces it."""
    _read.add(_identity(path))


def check_output(
    path: PathLike, suffixes: Collection[str] = (), inputs: Iterable[PathLike] = ()
) -> Path:
    """The path, if a file can be written there. Call this before long work."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"The place to write must be a path, not {type(path).__name__}.")
    target = Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises on "~nobody".
    try:
        obstacle = _obstacle(target, suffixes, inputs)
    except OSError as error:
        obstacle = f"{error.strerror}."
    if obstacle:
        raise DataError(f"Cannot write '{path}': {obstacle}")
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary file to fill, which becomes `path` only if the block ends without an error."""
    target = check_output(path).resolve()
    draft = target.with_name(f".outlive-{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
        _written.add(_identity(target))
    except OSError as error:
        raise DataError(f"Cannot write '{path}': {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, encoding: str = "utf-8") -> Path:
    """Write text atomically, and return where it went."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding, newline="")
    return check_output(path)


def _obstacle(target: Path, suffixes: Collection[str], inputs: Iterable[PathLike]) -> str | None:
    identity = _identity(target)
    if identity is not None and identity in {*map(_identity, inputs), *(_read - _written)}:
        return "it is an input, and would be lost. Choose another name."
    if target.exists() and not target.is_file():
        return "it is a folder or a device. Give a file's name."
    if suffixes and target.suffix.lower() not in suffixes:
        return f"the name must end in {' or '.join(suffixes)}."
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir():
        return f"'{folder.name}' is a file, not a folder."
    if not os.access(folder, os.W_OK) or (identity and not os.access(target, os.W_OK)):
        return "it is read-only. Choose another place."
    return None


def _identity(path: PathLike) -> _Identity | None:
    """The same for every name and link of a file; the time tells a reused inode apart."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns
