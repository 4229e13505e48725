"""The first screen of a long ``--help``: an example, and the flags that most users need."""

import argparse
from collections.abc import Sequence


def lead_with(parser: argparse.ArgumentParser, example: str, flags: Sequence[str]) -> None:
    """Show the example and then these flags, which the parser has already, before all others."""
    parser.description = f"{parser.description}\n\nexample:\n  {example}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    common = parser.add_argument_group("common options")
    positional, ungrouped, *others, _ = parser._action_groups
    for action in (parser._option_string_actions[flag] for flag in flags):
        home = next(group for group in (ungrouped, *others) if action in group._group_actions)
        home._group_actions.remove(action)
        common._group_actions.append(action)
    ungrouped.title = "other options"
    parser._action_groups[:] = [positional, common, *others, ungrouped]
