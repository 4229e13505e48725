"""One self-contained HTML page from sections of text, tables and figures."""

from __future__ import annotations

import base64
import io
import numbers
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elam_cvx import __version__
from elam_cvx.files.atomic import atomic_path
from elam_cvx.text import printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

__all__ = ["Section", "plain_text", "save_figure", "write_page"]

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*(e[-+]?\d+)?|inf)%?( (to|±) \S+)?")


@dataclass(frozen=True, eq=False)
class Section:
    """A heading with text, then a table, then a figure; each may be left out.

    Attributes
    ----------
    title : str
    text : str
        Plain text, never markup. A blank line starts a new paragraph.
    table : DataFrame, optional
        Floats show four significant digits: pass strings for any other format.
        The index is shown unless it is unnamed row numbers.
    figure : matplotlib.figure.Figure, optional
        Pass users' text through `plain_text` when drawing it.
    """

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | None = None


def plain_text(text: object, max_length: int = 60) -> str:
    """Make a user's text safe as a matplotlib label: no mathtext, and never left out of a legend.

    Longer text loses its middle, since names in a family tend to differ at one end.
    """
    shown = printable(text)
    if len(shown) > max_length:
        half = (max_length - 1) // 2
        shown = f"{shown[:half]}…{shown[len(shown) - half :]}"
    if shown.startswith("_"):  # legends skip such labels
        shown = "\N{ZERO WIDTH SPACE}" + shown
    return shown.replace("$", r"\$")


def write_page(path: str | os.PathLike[str], title: str, sections: Iterable[Section]) -> Path:
    """Write a page that needs no network and runs no script, and return its path."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = files("elam_cvx.reports").joinpath("page.html").read_text(encoding="utf-8")
    html = environment.from_string(template).render(
        title=printable(title), sections=[_section(s) for s in sections], version=__version__
    )
    return _write(Path(path), html.encode("utf-8"))


def write_sections(
    folder: Path, stem: str, title: str, sections: Mapping[str, Section], optional: Iterable[str]
) -> list[Path]:
    """Write the page, and each section's figure as ``<stem>-<key>.png``, ``.svg``, ``.pdf``.

    ``optional`` has the keys of figures that only some studies draw. An earlier study's are
    removed, since they would pass for this one's.
    """
    for key in set(optional) - set(sections):
        for suffix in ("png", "svg", "pdf"):
            (folder / f"{stem}-{key}.{suffix}").unlink(missing_ok=True)
    figures = {f"{stem}-{key}": section.figure for key, section in sections.items()}
    return write_with_figures(folder / f"{stem}.html", title, sections.values(), figures)


def write_with_figures(
    path: Path, title: str, sections: Iterable[Section], figures: Mapping[str, Figure | None]
) -> list[Path]:
    """Write the page and, beside it, the files of its ``figures``, whose keys are their stems."""
    drawn = {stem: figure for stem, figure in figures.items() if figure is not None}
    with _laid_out(drawn.values()):
        written = [write_page(path, title, sections)]
        for stem, figure in drawn.items():
            written += save_figure(figure, path.parent / stem)
    return written


def save_figure(figure: Figure, stem: str | os.PathLike[str]) -> list[Path]:
    """Write ``<stem>.png``, ``.svg`` and ``.pdf``, and return their paths."""
    import matplotlib

    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # as journals ask
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return [
        _write(Path(f"{os.fspath(stem)}.png"), png.getvalue()),
        _write(Path(f"{os.fspath(stem)}.svg"), _svg(figure)),
        _write(Path(f"{os.fspath(stem)}.pdf"), pdf.getvalue()),
    ]


@contextmanager
def _laid_out(figures: Iterable[Figure]) -> Iterator[None]:
    """Fix each layout once. Each save would work it out again, which takes longer than drawing."""
    with ExitStack() as restore:
        for figure in figures:
            if (engine := figure.get_layout_engine()) is not None:
                with _any_script():
                    engine.execute(figure)
                figure.set_layout_engine(None)
                restore.callback(figure.set_layout_engine, engine)
        yield


@contextmanager
def _any_script() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _write(path: Path, content: bytes) -> Path:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
    return path


def _svg(figure: Figure) -> bytes:
    import matplotlib

    svg = io.BytesIO()
    # Text stays text, so the viewer's fonts draw the scripts that matplotlib's lack.
    # With a fixed salt and no date, the same figure gives the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "elam_cvx"}), _any_script():
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _section(section: Section) -> dict[str, Any]:
    paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", section.text))
    figure = section.figure
    return {
        "title": printable(section.title),
        "paragraphs": [printable(part) for part in paragraphs if part],
        "table": None if section.table is None else _table(section.table),
        "image": None if figure is None else base64.b64encode(_svg(figure)).decode("ascii"),
    }


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    index = frame.index
    head = [_heading(label) for label in frame.columns]
    columns = [frame.iloc[:, j].tolist() for j in range(frame.shape[1])]
    if len(index) and (index.dtype.kind not in "iu" or index.name is not None):
        head = ["" if name is None else _heading(name) for name in index.names] + head
        columns = [index.get_level_values(j).tolist() for j in range(index.nlevels)] + columns
    cells = [[_cell(value) for value in column] for column in columns]
    return {
        "head": head,
        "rows": list(zip(*cells, strict=True)),
        "numeric": [all(_NUMBER.fullmatch(cell) for cell in column if cell) for column in cells],
    }


def _heading(label: object) -> str:
    return printable(" ".join(map(str, label)) if isinstance(label, tuple) else label)


def _cell(value: Any) -> str:
    import pandas as pd

    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        return f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
    return printable(value)
