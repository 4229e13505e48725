"""What a single cell means: a name, a number or a missing value."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from elam_cvx.text import listed, shown

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "<na>", "\\n"}
    | {"?", ".", "-", "--", "\u2013", "\u2014"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
)

# The usual words for two classes. Each pair is (negative, positive).
KNOWN_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("-", "+"),
    ("neg", "pos"),
    ("negative", "positive"),
)

# Thousands come in threes; the earlier groups may be twos, as in India.
_NUMBER = {
    mark: re.compile(
        rf"([+-]?)([1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{2,3}})*[{other} '\u2019]\d{{3}}|\d*)"
        rf"(?:[{mark}](\d*))?(?:e([+-]?\d{{1,4}}))? ?(%?)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# Most cells have one of these forms, which are told without parsing them.
_DECIMAL = re.compile(r"[+-]?\d+([.,])\d+", re.ASCII)
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")


def key(text: str) -> str:
    """Return the form in which names are compared: without letter case or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(name: str) -> list[str]:
    """Split a name into words, so that ``CustomerID`` and ``customer_id`` agree."""
    return re.findall(r"[^\W_]+", key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def value_key(text: str, *, fold_case: bool = True) -> str:
    """Return the form in which labels are compared, where ``1``, ``+1`` and ``1.0`` are equal.

    So are ``yes`` and ``yes.``, and text that a fixed-width export has padded with NULs.
    """
    text = " ".join(unicodedata.normalize("NFKC", text.rstrip("\x00")).split())
    text = (text.casefold() if fold_case else text).replace("\u2212", "-")
    text = text if text.casefold() in MISSING else text.removesuffix(".")
    if whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]0{1,2}|\.0+)?", text):
        return "0" if whole[1] == "-0" else whole[1]
    number = parse_number(text, ".")
    number = parse_number(text, ",") if number is None else number
    return text if number is None else f"{number:.15g}"


def parse_number(text: str, decimal: str) -> float | None:
    """Read a number as people write it, given the decimal mark; None if it is not one."""
    text = key(text).replace("\u2212", "-")
    if text.lstrip("+-") in ("inf", "infinity", "∞"):
        return float("-inf" if text[0] == "-" else "inf")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    match = _NUMBER[decimal].fullmatch(_CURRENCY.sub(r"\1", text))
    if match is None or not (match[2] or match[3]):
        return None
    sign, whole, fraction, exponent, percent = match.groups("")
    # Moving the exponent, unlike dividing by 100, gives the very float of the plain spelling.
    power = int(exponent or 0) - 2 * len(percent)
    return float(f"{sign}0{re.sub('[^0-9]', '', whole)}.{fraction}e{power}")


def is_number(text: str) -> bool:
    """Tell whether a cell is a number by either decimal mark."""
    return bool(_DECIMAL.fullmatch(text)) or any(parse_number(text, m) is not None for m in ".,")


def decimal_mark(text: str) -> str | None:
    """Return the decimal mark that a cell proves, as ``0,5`` does and ``1,234`` does not."""
    if plain := _DECIMAL.fullmatch(text):
        return None if _DECIMAL_OR_THOUSANDS.fullmatch(text) else plain[1]
    marks = [mark for mark in ".," if parse_number(text, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def suggest(name: str, names: Iterable[str]) -> str:
    """Return a sentence that helps with a name that was not found."""
    by_key = {key(other): other for other in names if other}
    close = get_close_matches(key(name), by_key, n=1)
    hint = f"Did you mean {shown(by_key[close[0]])}? " if close else ""
    return f"{hint}Choose from {listed(by_key.values(), 12)}."


def match_name(name: str, models: Sequence[str], source: str) -> str:
    """Return the model that ``source``, a file or a flag, means by ``name``."""
    found = [name] if name in models else [model for model in models if key(model) == key(name)]
    if len(found) != 1:
        raise ValueError(f"{source}: there is no model {shown(name)}. {suggest(name, models)}")
    return found[0]
