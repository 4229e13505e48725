"""NumPy's files, whose columns have no names and are called x0, x1, ..."""

from __future__ import annotations

import io
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from elam_cvx.files.limits import check_width
from elam_cvx.tables.page.grid import Grid
from elam_cvx.validation.columns import model_names

MAGIC = b"\x93NUMPY"
_DAMAGE = (BadZipFile, EOFError, MemoryError, OverflowError, SyntaxError, TokenError, ValueError)


def load_arrays(path: str, data: bytes | None = None) -> np.ndarray | dict[str, np.ndarray]:
    """Return the array of a .npy file, or those of a .npz archive under their names.

    Without the file's ``data``, a single array is mapped into memory and not read.
    """
    try:
        source, mode = (path, "r") if data is None else (io.BytesIO(data), None)
        found = np.load(source, mmap_mode=mode, allow_pickle=False)  # type: ignore[arg-type]
        if isinstance(found, np.ndarray):
            return found
        with found:
            return dict(found)
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or holds Python objects. Save arrays of numbers, with numpy.save "
            "or numpy.savez."
        ) from error


def load_array(path: str, data: bytes | None = None) -> np.ndarray:
    """Return the one array of a .npy file."""
    if isinstance(array := load_arrays(path, data), dict):
        raise ValueError(f"{path} must hold one array, and is an archive. Use numpy.save.")
    return array


def read_array(path: str, data: bytes) -> Grid:
    """Return the columns of a .npy file under their made-up names."""
    array = load_array(path, data)
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biufUS":
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save real numbers of shape (n,), "
            "(n, 1) or (n, 2) for one model, or with a column for each model."
        )
    columns = array.reshape(len(array), -1).T
    check_width(path, len(columns))
    native = {"f": float, "S": str}.get(array.dtype.kind, array.dtype.newbyteorder("="))
    cells = [pa.chunked_array([pa.array(column)]) for column in columns.astype(native, order="C")]
    return Grid.of(model_names(None, len(cells)), cells)._replace(is_array=True)
