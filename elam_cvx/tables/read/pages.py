"""A large file's rows, a page at a time, so that memory does not grow with the file."""

from __future__ import annotations

import lzma
import os
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import chain
from typing import BinaryIO

from elam_cvx.files.content import ARCHIVE_ERRORS, decode, open_unpacked
from elam_cvx.files.limits import check_size, max_bytes
from elam_cvx.tables.infer.libsvm import is_libsvm
from elam_cvx.tables.lines import HEAD_ROWS
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.page.grid import Grid
from elam_cvx.tables.read.parquet import holds_parquet, parquet_pages
from elam_cvx.tables.read.text import Gap, read_text

PAGE_BYTES = 2**23
_LONGEST = 2**20  # so many bytes are read as one line, or searched for a closing quote
_HEAD_LINES = 2 * HEAD_ROWS  # they hold all the rows that the layout is guessed from
_HEADS_A_PAGE = 4  # a page is at least so many times as long as the head that is parsed with it


def large_file_pages(path: str, wanted: Collection[str], options: FileOptions) -> Iterator[Grid]:
    """Return the pages of Parquet or of lines of text, or none if the file is to be read whole."""
    if holds_parquet(path):
        return parquet_pages(path, wanted, PAGE_BYTES)
    return _text_pages(path, wanted, options) if os.path.isfile(path) else iter(())


def _text_pages(path: str, wanted: Collection[str], options: FileOptions) -> Iterator[Grid]:
    """Yield the pages of a text file that is over two pages long.

    Each is parsed below the file's first lines, so that all get one header and one separator.
    """
    try:
        with open_unpacked(path) as stream:
            head = b"".join(stream.readline(_LONGEST) for _ in range(_HEAD_LINES))
            # Binary files, UTF-16 and a lone carriage return do not part at a line feed.
            if b"\x00" in head or len(head.splitlines()) != head.count(b"\n"):
                return
            if is_libsvm(head.decode("latin-1")):  # its columns are known only at its end
                return
            head = _whole_rows(path, stream, head)
            n_head = head.count(b"\n")
            pages = _pages(path, stream, max(PAGE_BYTES, _HEADS_A_PAGE * len(head)))
            first, second = next(pages, b""), next(pages, None)
            if second is None:
                return
            skipped = 0
            for page in chain([first, second], pages):
                text = decode(path, head + page, options.encoding)
                grid = read_text(path, text, wanted, options, Gap(n_head, skipped))
                seen = bisect_right(grid.rows, n_head + skipped) if page is not first else 0
                yield grid.sliced(seen)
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
