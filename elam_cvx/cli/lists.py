"""Flags that take a list, as ``a b``, as ``a,b``, or by being repeated."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any

# A comma separates, unless a backslash precedes it or it stands among a call's arguments.
_TOKEN = re.compile(r"\\,|.", re.DOTALL)


def split_list(words: Sequence[str]) -> list[str]:
    """Split each word at its commas, and drop the spaces around the parts."""
    parts = []
    for word in words:
        parts.append("")
        depth, is_balanced = 0, word.count("(") == word.count(")")
        for token in _TOKEN.findall(word):
            depth += is_balanced * ((token == "(") - (token == ")"))
            if token == "," and depth <= 0:
                parts.append("")
            else:
                parts[-1] += token[-1]
    return [part.strip() for part in parts if part.strip()]


def add_list(
    group: Any, flags: str, kind: Callable[[str], Any], metavar: str, text: str, **more: Any
) -> None:
    """Add a flag whose values are each converted by ``kind``."""

    def values(word: str) -> list[Any]:
        return [kind(part) for part in split_list([word])]

    group.add_argument(
        *flags.split(), type=values, nargs="+", action=_Extend, metavar=metavar, help=text, **more
    )


def add_names(group: Any, flags: str, dest: str, text: str, metavar: str = "COL") -> None:
    """Add a flag that takes names, and has none by default."""
    add_list(group, flags, str, metavar, text, dest=dest, default=[])


class _Extend(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        earlier = getattr(namespace, self.dest) or []
        setattr(namespace, self.dest, earlier + [value for word in values for value in word])
