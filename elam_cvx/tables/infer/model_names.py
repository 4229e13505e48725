"""What a file's name says of the model in it, and which names mean the same model."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from elam_cvx.tables.page.table import Table
from elam_cvx.tables.spelling import key, words

Found = TypeVar("Found")

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|data|tab|gz|zip|parquet|pq|xlsx|xlsm|npy))+$", re.I)
_STAGE_WORDS = {"oof", "cv", "train", "val", "valid", "test", "holdout", "new", "sub", "submission"}
_STAGE_WORDS |= {"pred", "preds", "predictions", "scores"}


def file_names(tables: Sequence[Table]) -> tuple[str, ...]:
    """Return each file's model name, which is its folder's where the files are named alike."""
    paths = [Path(table.path).absolute() for table in tables]
    stems = [_SUFFIXES.sub("", path.name) for path in paths]
    counts = Counter(stems)
    return tuple(
        s if counts[s] == 1 else path.parent.name for s, path in zip(stems, paths, strict=True)
    )


def model_words(name: str) -> tuple[str, ...]:
    """Return the words that identify a model, so that ``xgb_oof`` and ``test_xgb`` agree."""
    return tuple(word for word in words(name) if word not in _STAGE_WORDS)


def _stageless(name: str) -> str:
    return " ".join(model_words(name)) or key(name)


def by_title(model: str, titled: Iterable[tuple[Iterable[str], Found]]) -> tuple[Found, ...]:
    """Return what has the model's name, or failing that has it without words such as ``oof``."""
    titled = list(titled)
    for form in (key, _stageless):
        if found := [each for titles, each in titled if form(model) in map(form, titles)]:
            return tuple(found)
    return ()
