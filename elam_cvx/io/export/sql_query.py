"""What differs between databases: how names are spelt, and how a value is computed only once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import count

from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.dialects import Dialects

from elam_cvx.validation.settings import as_choice

DIALECTS = sorted(each.value for each in Dialects if each.value)
_TABLE_PART = re.compile(r'"(?:[^"]|"")+"(?=\.|\Z)|[^.]+')
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


class Query:
    """A scalar subquery on one row of the user's table, built from the inside out.

    Parameters
    ----------
    dialect : str or None
        None stands for standard SQL.
    names : sequence of str
        The columns that will be read.
    table : str or None
    """

    def __init__(self, dialect: str | None, names: Sequence[str], table: str | None) -> None:
        self.dialect = None if dialect is None else as_choice(dialect, "dialect", DIALECTS)
        if len({name.lower() for name in names}) < len(names):
            raise ValueError(
                "Two models' names differ only in letter case, which SQL may ignore. Rename one."
            )
        self._table = [] if table is None else _table_parts(table)
        if dialect == "bigquery":  # it knows a table in a query by the last part alone
            self._table = self._table[-1:]
        # DuckDB would take a column for the alias of the same name.
        taken = {name.lower() for name in (*names, *self._table)}
        self._aliases = (alias for k in count() if (alias := f"v{k}") not in taken)
        self._source: exp.Subquery | None = None

    def column(self, name: str) -> exp.Expr:
        """Return a column of the user's table. Only the first `define` should be given these.

        SQLite reads a lone name in double quotes as text if there is no such column. So standard
        SQL leaves the quotes off where no database needs them, and a wrong name is an error.
        """
        if self._table:
            return exp.Dot.build([self._quoted(part) for part in (*self._table, name)])
        if self.dialect is None and _needs_no_quotes(name):
            return exp.column(name, quoted=False)
        return exp.Column(this=self._quoted(name))

    def check_unmistakable(self, names: Sequence[str]) -> None:
        """Refuse names that SQLite, if it lacked their columns, would take for missing scores."""
        if self.dialect is None and not self._table and not all(map(_needs_no_quotes, names)):
            raise ValueError(
                "Give dialect= (--dialect) or table= (--table). Without them SQLite would fill in "
                "a misspelt column as if its scores were missing."
            )

    def may_read_as_number(self, name: str) -> bool:
        """Tell whether SQLite, if it lacked this column, could take the name for a number."""
        return self.dialect is None and not self._table and bool(_NUMERAL.fullmatch(name))

    def define(self, values: Sequence[exp.Expr]) -> list[exp.Expr]:
        """Compute the values once a row, in a SELECT of their own, and return their names.

        The values may use the names from the call before. Those then go out of scope, so pass
        on any that is still needed as one more value.
        """
        if not values:
            return []
        self._source, names = self.one_row(values, self._source)
        return names

    def one_row(
        self, values: Sequence[exp.Expr], source: exp.Subquery | None = None
    ) -> tuple[exp.Subquery, list[exp.Expr]]:
        """Return a derived table that holds the values, and its columns."""
        aliases = [next(self._aliases) for _ in values]
        named = [value.as_(alias, copy=False) for value, alias in zip(values, aliases, strict=True)]
        select = _select(named, source)
        # Either clause stops PostgreSQL and SQLite from copying a value to each of its mentions.
        if self.dialect is None:
            select.distinct(copy=False)
        elif self.dialect in ("postgres", "sqlite"):
            select.offset(0, copy=False)
        table = select.subquery(next(self._aliases), copy=False)
        return table, [exp.column(alias) for alias in aliases]

    def sql(self, value: exp.Expr) -> str:
        """Return the text of the whole expression, whose result is ``value``."""
        # SQLGlot's own default is not standard SQL, but what it writes for PostgreSQL here is.
        return scalar(value, self._source).sql(
            self.dialect or "postgres", unsupported_level=ErrorLevel.RAISE
        )

    def _quoted(self, name: str) -> exp.Expr:
        if not name or "\x00" in name:
            raise ValueError(f"SQL cannot spell {name!r}. Rename it.")
        identifier = exp.Identifier(this=name, quoted=True)
        if self.dialect == "sqlite":  # it takes MySQL's backticks too, and never for text
            return exp.Var(this=identifier.sql("mysql"))
        return identifier


def scalar(value: exp.Expr, source: exp.Subquery | None) -> exp.Subquery:
    """Return ``(SELECT value FROM source)``."""
    return _select([value], source).subquery(copy=False)


def literal(label: str | float) -> exp.Expr:
    """Return a class's label as a constant."""
    if isinstance(label, str) and "\x00" in label:
        raise ValueError(f"SQL cannot spell {label!r}. Rename it.")
    return exp.convert(label)


def _select(values: Sequence[exp.Expr], source: exp.Subquery | None) -> exp.Select:
    select = exp.Select(expressions=list(values))
    return select if source is None else select.from_(source, copy=False)


def _table_parts(table: str) -> list[str]:
    parts = _TABLE_PART.findall(table) if isinstance(table, str) else []
    if not parts or ".".join(parts) != table:
        raise ValueError(f"table must be a name such as 't' or 'schema.t', not {table!r}.")
    return [
        part[1:-1].replace('""', '"') if len(part) > 2 and part[0] == part[-1] == '"' else part
        for part in parts
    ]


def _needs_no_quotes(name: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name)) and name not in _keywords()


@cache
def _keywords() -> frozenset[str]:
    """Return the words that some database does not take for a column, unless they are quoted."""
    words = ["nothing", "raise", "transaction", "system_user"]  # SQLGlot does not list these
    for name in ("duckdb", "mysql", "postgres", "redshift", "sqlite"):
        dialect = Dialect.get_or_raise(name)
        words += [*dialect.generator_class.RESERVED_KEYWORDS, *dialect.tokenizer_class.KEYWORDS]
    return frozenset(" ".join(words).lower().split())
