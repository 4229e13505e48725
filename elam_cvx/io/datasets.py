"""The four data sets of the ELAM paper, from the UCI Machine Learning Repository (CC BY 4.0).

Every loader returns ``(X, y)``: a frame of features and an array of 0 and 1, without the rows
that have a missing value. Files are read from ``data_dir``, or else from the folder named by
``ELAM_CVX_DATA``. With neither, they are downloaded once into the user's cache folder.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from elam_cvx.files.atomic import StrPath
from elam_cvx.files.content import sha256

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

__all__ = ["load_credit", "load_mammographic", "load_monk", "load_spambase"]

_SOURCE = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_FILES = {  # name: (folder at the source, SHA-256)
    "crx.data": (
        "credit-screening",
        "fff49bc186cbddb3ace7371d40d9fbbb3af4f126019c13ff3f562249b1454f4d",
    ),
    "mammographic_masses.data": (
        "mammographic-masses",
        "072051c896fb14f8f25c64eed30ba1333290af41e6c9ffad4e1ca573daa865a8",
    ),
    "monks-1.test": (
        "monks-problems",
        "e501ada3b21d876ab86f3e1614747bd2edc443a685f229a25e480aa1dea629f6",
    ),
    "monks-2.test": (
        "monks-problems",
        "945650affde377c27f6218c8b17893e339ea831f4bee9f9d7123020699cfbf40",
    ),
    "monks-3.test": (
        "monks-problems",
        "1d816ae7347afaf895050667adc3f382904c6ed2332d0a2d09353f5e6cb54612",
    ),
    "spambase.data": (
        "spambase",
        "b1ef93de71f97714d3d7d4f58fc9f718da7bbc8ac8a150eff2778616a8097b12",
    ),
}
_SPAM_WORDS = (
    "make address all 3d our over remove internet order mail receive will people report "
    "addresses free business email you credit your font 000 money hp hpl george 650 lab labs "
    "telnet 857 data 415 85 technology 1999 parts pm direct cs meeting original project re edu "
    "table conference"
)


def load_mammographic(*, data_dir: StrPath | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load the Mammographic Mass data, which have 830 complete rows and 5 features.

    The source is Elter, M. (2007), https://doi.org/10.24432/C53K6Z.

    Parameters
    ----------
    data_dir : str or path, optional
        The folder with the UCI file. The default is the one that ``ELAM_CVX_DATA`` names. With
        neither, the file is downloaded once into the user's cache folder.

    Returns
    -------
    X : DataFrame
        The features.
    y : ndarray
        The labels, where 1 is malignant and 0 benign.

    Examples
    --------
    >>> from elam_cvx.io.datasets import load_mammographic
    >>> X, y = load_mammographic()  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (830, 5)
    """
    names = ["bi_rads", "age", "shape", "margin", "density", "y"]
    return _split(_read("mammographic_masses.data", names, data_dir), 1)


def load_spambase(*, data_dir: StrPath | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load the Spambase data, which have 4,601 rows and 57 features.

    The source is Hopkins, M., Reeber, E., Forman, G. and Suermondt, J. (1999),
    https://doi.org/10.24432/C53G6X.

    Parameters
    ----------
    data_dir : str or path, optional
        The folder with the UCI file. The default is the one that ``ELAM_CVX_DATA`` names. With
        neither, the file is downloaded once into the user's cache folder.

    Returns
    -------
    X : DataFrame
        The features.
    y : ndarray
        The labels, where 1 is spam and 0 is not.

    Examples
    --------
    >>> from elam_cvx.io.datasets import load_spambase
    >>> X, y = load_spambase()  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (4601, 57)
    """
    names = [f"word_freq_{word}" for word in _SPAM_WORDS.split()]
    names += [f"char_freq_{character}" for character in ";([!$#"]
    names += [f"capital_run_length_{name}" for name in ("average", "longest", "total")]
    return _split(_read("spambase.data", [*names, "y"], data_dir), 1)


def load_credit(*, data_dir: StrPath | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load the Credit Approval data, which have 653 complete rows and 15 features.

    The source is Quinlan, J. R. (1987), https://doi.org/10.24432/C5FS30.

    Parameters
    ----------
    data_dir : str or path, optional
        The folder with the UCI file. The default is the one that ``ELAM_CVX_DATA`` names. With
        neither, the file is downloaded once into the user's cache folder.

    Returns
    -------
    X : DataFrame
        The features, of which 9 have the dtype ``category``.
    y : ndarray
        The labels, where 1 is the file's ``+`` and 0 its ``-``.

    Examples
    --------
    >>> from elam_cvx.io.datasets import load_credit
    >>> X, y = load_credit()  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (653, 15)
    """
    names = [f"A{number}" for number in range(1, 16)]
    X, y = _split(_read("crx.data", [*names, "y"], data_dir), "+")
    return X.astype({name: "category" for name in names if X[name].dtype.kind not in "if"}), y


def load_monk(
    *, problem: int = 3, data_dir: StrPath | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Load one of the MONK's problems, with all 432 combinations of its 6 attributes.

    The source is Wnek, J. (1993), https://doi.org/10.24432/C5R30R.

    Parameters
    ----------
    problem : {1, 2, 3}, default=3
        The number of the problem.
    data_dir : str or path, optional
        The folder with the UCI file. The default is the one that ``ELAM_CVX_DATA`` names. With
        neither, the file is downloaded once into the user's cache folder.

    Returns
    -------
    X : DataFrame
        The attributes, as numbers.
    y : ndarray
        The labels, 0 and 1.

    Examples
    --------
    >>> from elam_cvx.io.datasets import load_monk
    >>> X, y = load_monk(problem=1)  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (432, 6)
    """
    if problem not in (1, 2, 3):
        raise ValueError(f"problem must be 1, 2 or 3, not {problem!r}.")
    names = ["y", *(f"a{number}" for number in range(1, 7)), "id"]
    table = _read(f"monks-{int(problem)}.test", names, data_dir, separator=r"\s+")
    return _split(table.drop(columns="id"), 1)


def _split(table: pd.DataFrame, positive: int | str) -> tuple[pd.DataFrame, np.ndarray]:
    return table.drop(columns="y"), (table["y"] == positive).to_numpy(dtype=int)


def _read(
    name: str, columns: list[str], data_dir: StrPath | None, separator: str = ","
) -> pd.DataFrame:
    import pandas as pd

    table = pd.read_csv(_fetch(name, data_dir), sep=separator, names=columns, na_values="?")
    return table.dropna().reset_index(drop=True)


def _fetch(name: str, data_dir: StrPath | None) -> Path:
    """Return the path of a file whose checksum is right."""
    section, checksum = _FILES[name]
    url = f"{_SOURCE}/{section}/{name}"
    folder = data_dir if data_dir is not None else os.environ.get("ELAM_CVX_DATA") or None
    if folder is None:
        return _download(name, url, checksum)
    path = Path(folder).expanduser() / name
    if not path.is_file():
        raise ValueError(f"{name} is not in {path.parent}. Download {url} and save it as {path}.")
    if sha256([path]) != checksum:
        raise ValueError(
            f"{path} is not the published file: its SHA-256 should be {checksum}. "
            f"Download {url} again, and leave its line ends as they are."
        )
    return path


def _download(name: str, url: str, checksum: str) -> Path:
    import pooch

    path = Path(pooch.os_cache("elam_cvx")) / name
    try:
        # pooch checks the checksum of a temporary file, and only then moves it into place.
        pooch.retrieve(
            url,
            f"sha256:{checksum}",
            fname=name,
            path=path.parent,
            downloader=pooch.HTTPDownloader(timeout=30),
        )
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP status {status}" if status else type(error).__name__
        if not isinstance(error, OSError):
            cause = "what arrived has the wrong SHA-256"
        raise ValueError(
            f"Could not download {url} ({cause}). Save that file as {path}, or in a folder "
            "that you name with --data-dir, data_dir= or ELAM_CVX_DATA."
        ) from error
    return path
