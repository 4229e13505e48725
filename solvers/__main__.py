"""Race ours against the rivals, and print each figure beside its target."""

from __future__ import annotations

import argparse
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from elam_cvx.studies.solver_study.machine import describe_machine
from solvers import races
from solvers.figures import run_race


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(races.__path__)]
    parser = argparse.ArgumentParser(prog="python -m solvers", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"all, or of: {', '.join(known)}")
    chosen = parser.parse_args().races or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no race is called {min(unknown)!r}")
    print(", ".join(f"{key} {value}" for key, value in describe_machine().items()))
    for name in chosen:
        print(f"\n{name}", flush=True)
        try:
            # A process each, so that no race inherits another's memory or its recorded peak.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                figures = process.submit(run_race, name).result()
        except (ImportError, OSError, ValueError) as error:  # no Dask; no data set, offline
            print(f"  not run: {error}")
            continue
        for figure in figures:
            target = f"{'at most' if figure.at_most else 'at least'} {figure.target:,g}"
            measured = (
                f"{figure.measured:,.0f}" if figure.measured >= 100 else f"{figure.measured:.3g}"
            )
            print(f"  {'met' if figure.met else 'MISSED':6} {figure.work}: {measured} ({target})")
            print(f"         {figure.detail}\n" * bool(figure.detail), end="", flush=True)


if __name__ == "__main__":
    main()
