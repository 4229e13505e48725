"""Writes that either finish or leave the old file as it was."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a temporary path, of the same name, that becomes ``path`` if the block succeeds.

    A pipe, a device or an open descriptor is written to, never replaced.
    """
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Name a file to write.")
    in_place = _is_stream(target)
    if not in_place:
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".part-", dir=None if in_place else target.parent) as folder:
            temporary = Path(folder, Path(path).name)
            yield temporary
            (_pour if in_place else _replace)(temporary, target)
    except OSError as error:
        if error.filename is None or ".part-" in str(error.filename):
            error.filename = str(path)
        raise


def _descriptor(path: Path) -> int | None:
    match = re.fullmatch(r"/dev/(stdout|stderr)|/(?:dev|proc/self)/fd/(\d+)", os.path.abspath(path))
    return None if match is None else {"stdout": 1, "stderr": 2}.get(match[1]) or int(match[2])


def _is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _pour(source: Path, target: Path) -> None:
    """Copy a file's content into ``target``, through its descriptor if it names one.

    Opening it again would empty a log that it appends to.
    """
    sys.stdout.flush()
    number = _descriptor(target)
    with (
        source.open("rb") as content,
        open(target if number is None else os.dup(number), "wb") as out,
    ):
        shutil.copyfileobj(content, out)


def _replace(source: Path, target: Path) -> None:
    with source.open("rb+") as stream:
        os.fsync(stream.fileno())
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse, before any work, outputs that replace an input or each other, or cannot be made."""
    sources = [Path(path) for path in inputs if path is not None]
    seen: list[Path] = []
    for output in (Path(path) for path in outputs if path is not None):
        if output.is_dir():
            raise ValueError(f"{output} is a folder. Name a file to write.")
        for source in sources:
            if _same(output, source) or source.resolve() in output.resolve().parents:
                raise ValueError(f"{output} would change the input {source}. Choose another name.")
        if any(_same(output, other) for other in seen):
            raise ValueError(f"{output} is named for two outputs. Give each its own file.")
        seen.append(output)
        if _is_stream(output):
            continue
        folder = next(parent for parent in output.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"Cannot write {output}: {folder} is not a writable folder.")


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
