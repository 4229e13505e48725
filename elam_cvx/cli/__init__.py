"""The ``elam-cvx`` command.

A command is a module with ``add_arguments(parser)`` and ``run(args) -> int``. It imports heavy
libraries inside its functions, so that ``--help`` stays quick. Every command gets ``--json``.
"""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

from elam_cvx import __version__
from elam_cvx.cli.output import note
from elam_cvx.errors import SolverError

__all__ = ["main"]

_COMMANDS = {
    "demo": "Stack a few learners on bundled data, and prove the weights optimal.",
    "blend": "Find the certified best weights for a table of out-of-fold predictions.",
    "fit": "Fit a whole stack on a raw table.",
    "predict": "Score new rows with a saved blend or stack.",
    "check": "Measure how far someone else's weights are from the optimum.",
    "verify": "Check a proof folder with the installed checker.",
    "evaluate": "Compare the blend with simpler choices on held-out rows.",
    "export": "Write a saved blend as one SQL expression, or as a plain Python function.",
}
_STUDIES = {
    "solvers": "Compare solvers against the certified optimum.",
    "losses": "Compare losses and settings on the same splits.",
    "paper": "Reproduce the experiments of the ELAM paper.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for a user's mistake."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lines = _WarningLines()
            parser = _build_parser(words)
            args = parser.parse_args(words or ["--help"])
            args.warnings = lines.said
            status: int = args.run(args)
            sys.stdout.flush()
            lines.flush()
            return status
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`; Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        named = error.filename is not None and error.strerror
        note(f"error: {error.filename}: {error.strerror}." if named else f"error: {error}")
    except MemoryError:
        note("error: Out of memory. Use fewer rows or columns, or a larger machine.")
    except (ValueError, SolverError) as error:
        note(f"error: {error}")
    return 2


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        # By itself argparse takes -1e3 and -inf for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.I)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Also note in ``given`` which flags were typed, each by its first spelling."""
        parsed, rest = super().parse_known_args(args, namespace)
        words = takewhile(lambda word: word != "--", args)
        typed = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in words}
        given = {a.option_strings[0] for a in self._actions if typed.intersection(a.option_strings)}
        parsed.given = given | getattr(parsed, "given", set())
        return parsed, rest

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See '{self.prog} --help'.")


class _WarningLines:
    """A printer of each distinct warning, as one line.

    A terminal shows it at once. Elsewhere it waits for success, so that a script which meets a
    mistake gets the one line of the error.
    """

    def __init__(self) -> None:
        self._shown: dict[str, bool] = {}

    def __call__(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self._shown.setdefault(str(message), False)
        if sys.stderr.isatty():
            self.flush()

    def said(self) -> list[str]:
        return list(self._shown)

    def flush(self) -> None:
        for message, shown in self._shown.items():
            if not shown:
                note(f"warning: {message}")
                self._shown[message] = True


def _build_parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="elam-cvx",
        description="Blend classifiers for the best AUC, with a proof of optimality.",
        epilog="Start with 'elam-cvx demo'. 'elam-cvx COMMAND --help' lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"elam-cvx {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        _add_command(commands, name, summary, name if words[:1] == [name] else None)
    summary = "Run a study: " + ", ".join(_STUDIES) + "."
    study = commands.add_parser("study", help=summary, description=summary)
    studies = study.add_subparsers(title="studies", metavar="STUDY", required=True)
    for name, summary in _STUDIES.items():
        chosen = words[:2] == ["study", name]
        _add_command(studies, name, summary, f"study_{name}" if chosen else None)
    return parser


def _add_command(commands: Any, name: str, summary: str, module_name: str | None) -> None:
    """List a command; only the one that was typed has its module imported."""
    parser = commands.add_parser(name, help=summary, description=summary)
    if module_name is not None:
        module = import_module(f"elam_cvx.cli.{module_name}")
        module.add_arguments(parser)
        if "json" not in {action.dest for action in parser._actions}:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.set_defaults(run=module.run)
