"""A large file's rows, a page at a time, so that memory does not grow with the file."""

from __future__ import annotations

import lzma
import os
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import chain
from typing import BinaryIO

from elam_cvx.files.content import ARCHIVE_ERRORS, decode, open_unpacked
from elam_cvx.files.limits import check_size, check_width, max_bytes
from elam_cvx.tables.lines import HEAD_ROWS
from elam_cvx.tables.options import OF_PARQUET, FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read.libsvm import is_libsvm
from elam_cvx.tables.read.text import Gap, read_text
from elam_cvx.tables.spelling import key

PAGE_BYTES = 2**23
_LONGEST = 2**20  # that is read as one line, or searched for a closing quote


def _text_pages(path: str, wanted: Collection[str], options: FileOptions) -> Iterator[Grid]:
    """Yield the pages of a text file.

    Each is parsed below the file's first lines, so that all get one header and one separator.
    """
    try:
        with open_unpacked(path) as stream:
            head = b"".join(stream.readline(_LONGEST) for _ in range(2 * HEAD_ROWS))
            # Binary files, UTF-16 and a lone carriage return do not part at a line feed.
            if b"\x00" in head or len(head.splitlines()) != head.count(b"\n"):
                return
            if is_libsvm(head.decode("latin-1")):  # its columns are known only at its end
                return
            head = _whole_rows(path, stream, head)
            n_head, pages = head.count(b"\n"), _pages(path, stream, max(PAGE_BYTES, 4 * len(head)))
            first, second = next(pages, b""), next(pages, None)
            if second is None:
                return
            skipped = 0
            for page in chain([first, second], pages):
                text = decode(path, head + page, options.encoding)
                grid = read_text(path, text, wanted, options, Gap(n_head, skipped))
                seen = bisect_right(grid.rows, n_head + skipped) if page is not first else 0
                yield grid._replace(columns=[c[seen:] for c in grid.columns], rows=grid.rows[seen:])
                skipped += page.count(b"\n")
    except (*ARCHIVE_ERRORS, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} is damaged or cut short ({error}). Save it again.") from None


def _whole_rows(path: str, stream: BinaryIO, data: bytes) -> bytes:
    """Read on to the end of a line: one that is outside quotes, if there is one nearby."""
    more, quotes, limit = bytearray(), data.count(b'"'), max_bytes()
    while (quotes % 2 and len(more) < _LONGEST) or not (more or data).endswith(b"\n"):
        if not (line := stream.readline(_LONGEST)):
            break
        more += line
        quotes += line.count(b'"')
        check_size(path, len(more), limit)
    return data + more


def _pages(path: str, stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Yield pages of whole rows, and join a short last page to the one before it."""
    page = _whole_rows(path, stream, stream.read(size))
    while len(following := _whole_rows(path, stream, stream.read(size))) >= size:
        yield page
        page = following
    yield page + following


def _parquet_pages(path: str, wanted: Collection[str]) -> Iterator[Grid]:
    from elam_cvx.data.parquet import ParquetFiles

    files, n_read = ParquetFiles(path), 0
    named = set(map(key, wanted))
    names = [n for n in files.schema.names if n not in files.keys or key(n) in named]
    check_width(path, len(names))
    files.check(names)
    step = max(1, PAGE_BYTES // (8 * len(names)))
    if os.path.isfile(path) and files.count_rows() < 2 * step:
        return
    for file in files.files:
        for batch in file.batches(names, step, threads=True):
            rows = range(n_read + 1, n_read + len(batch) + 1)
            yield Grid(names, batch.columns, rows, heeded=OF_PARQUET)
            n_read += len(batch)
