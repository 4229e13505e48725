"""A file's bytes, unpacked within the size limit, and as text or JSON."""

import bz2
import gzip
import hashlib
import io
import json
import logging
import lzma
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any, BinaryIO

from elam_cvx.errors import BlendWarning, TooLargeError
from elam_cvx.files.atomic import StrPath
from elam_cvx.files.limits import MAX_JSON_BYTES, check_size, max_bytes

# What the standard library raises on a damaged, encrypted or exotic archive.
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_COMPRESSIONS: list[tuple[bytes, Any]] = [
    (b"\x1f\x8b", gzip.open),
    (b"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    (b"\xfd7zXZ", lzma.open),
]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # we raise where it would log


def read_bytes(path: str) -> bytes:
    """Return the file's content, within the size limit. A pipe is read once, like any file."""
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder. Name the files in it.")
    if not os.path.exists(path):
        raise ValueError(f"{path}: no such file. Check the name and the folder.")
    limit = max_bytes()
    check_size(path, os.path.getsize(path), limit)
    with open(path, "rb") as stream:
        if os.path.isfile(path):
            return stream.read()
        content = io.BytesIO()
        while block := stream.read(2**20):
            check_size(path, content.tell() + len(block), limit)
            content.write(block)
        return content.getvalue()


def decode(path: str, data: bytes, encoding: str | None = None) -> str:
    """Decode by ``encoding``, or else by a byte-order mark, as UTF-8, or by a guess."""
    from bs4 import UnicodeDammit

    remedy = "Save it as UTF-8, or name its encoding with --encoding."
    if encoding is not None or not data:
        try:
            return data.decode(encoding or "utf-8").removeprefix("\ufeff")
        except UnicodeError:
            raise ValueError(f"{path} is not text in {encoding}. {remedy}") from None
    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, guess = found.unicode_markup or "", found.original_encoding or "utf-8"
    if text and found.contains_replacement_characters:
        raise ValueError(f"{path} is not text in a known encoding. {remedy}")
    if not guess.startswith("utf"):
        message = f"{path} is not UTF-8, and was read as {guess}. If that is wrong, use --encoding."
        warnings.warn(message, BlendWarning, stacklevel=2)
    return text


def open_archive(path: str, data: bytes) -> zipfile.ZipFile:
    """Return a zip file that is within the size limit, and whose members all unpack."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_size(path, sum(member.file_size for member in archive.infolist()))
        if member := archive.testzip():
            raise zipfile.BadZipFile(f"{member!r:.60} is corrupt")
    except TooLargeError:
        raise
    except (ValueError, OSError) as error:
        raise zipfile.BadZipFile(error) from None
    return archive


def _opener(data: bytes) -> Any:
    return next((opener for start, opener in _COMPRESSIONS if re.match(start, data)), None)


def open_unpacked(path: str) -> BinaryIO:
    """Return a regular file's content, as `decompress` would give it, to be read in parts."""
    with open(path, "rb") as stream:
        opener = _opener(stream.read(16))
    return (opener or open)(path, "rb")


def decompress(path: str, data: bytes) -> bytes:
    """Undo gzip, bzip2 or xz; anything else comes back as it is."""
    if (opener := _opener(data)) is None:
        return data
    limit = max_bytes()
    try:
        with opener(io.BytesIO(data)) as stream:
            check_size(path, stream.seek(limit + 1), limit)  # seeking unpacks, but keeps nothing
            stream.seek(0)
            return stream.read()
    except (OSError, lzma.LZMAError) as error:
        raise EOFError(error) from None


def parse_json(path: str, data: bytes, remedy: str) -> Any:
    if len(data) > MAX_JSON_BYTES:
        raise TooLargeError(f"{path} is over the limit of {MAX_JSON_BYTES:,} bytes. {remedy}")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise ValueError(f"{name!r:.60} appears twice")
            found[name] = value
        return found

    text = decode(path, data)
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        reason = error if text.strip() else "it is empty"
        raise ValueError(f"{path} is damaged or is not JSON ({reason}). {remedy}") from None


def sha256(paths: Iterable[StrPath]) -> str:
    """Return the SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
