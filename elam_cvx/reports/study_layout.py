"""Figure grids, colours and output files that the solver and loss reports share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import NullFormatter

from elam_cvx.reports.page import Section, save_figure, write_page

# Okabe and Ito's palette, which stays distinct under colour blindness, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX<>*h"
MAX_PANELS = 18


def panels(
    count: int, *, columns: int = 3, height: float = 3.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with ``count`` lightly gridded axes."""
    columns = 2 if count == 4 and columns == 3 else min(columns, count)
    rows = math.ceil(count / columns)
    width = {1: 7.0, 2: 9.5}.get(columns, 11.5)
    figure = Figure(
        figsize=(width, height * rows + 0.9),
        layout=ConstrainedLayoutEngine(hspace=0.06, wspace=0.04),
    )
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.set_visible(False)
    for ax in axes:
        ax.grid(color="0.92")
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8.5)
    return figure, axes[:count]


def legend_below(figure: Figure, handles: Iterable[Any]) -> None:
    listed = list(handles)
    longest = max(len(handle.get_label()) for handle in listed)
    columns = max(1, int(figure.get_figwidth() / (0.075 * longest + 0.8)))
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(listed) // columns))
    figure.legend(
        handles=listed,
        loc="outside lower center",
        ncols=min(columns, len(listed)),
        frameon=False,
        fontsize=9,
        handlelength=3,
    )


def sparse_labels(ax: Axes, which: str = "x") -> None:
    """On a logarithmic axis, minor labels collide: show at least two powers of ten instead."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = np.log10(ax.get_xlim() if which == "x" else ax.get_ylim())
    if np.floor(high) - np.ceil(low) < 1:
        ax.set(**{f"{which}lim": (10 ** np.floor(low), 10 ** np.ceil(high))})
    axis.set_minor_formatter(NullFormatter())


def write_sections(
    folder: Path, stem: str, title: str, sections: Mapping[str, Section], optional: Iterable[str]
) -> list[Path]:
    """Write the page, and each section's figure as ``<stem>-<key>.png`` and ``.svg``.

    ``optional`` has the keys of figures that only some studies draw. An earlier study's are
    removed, since they would pass for this one's.
    """
    for key in set(optional) - set(sections):
        for suffix in ("png", "svg"):
            (folder / f"{stem}-{key}.{suffix}").unlink(missing_ok=True)
    written = [write_page(folder / f"{stem}.html", title, sections.values())]
    for key, section in sections.items():
        if section.figure is not None:
            written += save_figure(section.figure, folder / f"{stem}-{key}")
    return written
