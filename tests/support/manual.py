"""Find the commands that the manual prints, and stand in for the files that they name."""

import bz2
import gzip
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

from tests.support.samples import alternating_scores

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "CONTRIBUTING.md"]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
_COMMAND = re.compile(r"(\$ )?(\S*/)?(elam-cvx|python3? -m solvers\S*)( |$)")

_OWN_CODE = """
import numpy as np
from elam_cvx import losses


class Huber(losses.Huber):
    pass


class SGD:
    def __init__(self, step):
        self.step = step

    def solve(self, task):
        w = task.start
        for _ in range(20):
            w = task.project(w - self.step * task.batch_gradient(w, 8))
            task.record(w)
        return w
"""


def commands_in(code):
    """The words of each of our commands in some lines of shell."""
    for line in code.replace("\\\n", " ").splitlines():
        for part in line.split("&&"):
            if _COMMAND.match(part.strip()):
                program, *words = shlex.split(part.strip().removeprefix("$ "), comments=True)
                yield [Path(program).name, *words]


def steps(page):
    """What a reader types in order: a `python` block as text, and an `sh` command as words."""
    for language, code in _BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield code
        elif language == "sh":
            yield from (words for words in commands_in(code) if words[0] == "elam-cvx")


def other_commands(page):
    """The commands that are no such step: those in other blocks, and those within sentences."""
    text, in_order = page.read_text(encoding="utf-8"), list(steps(page))
    for language, code in _BLOCK.findall(text):
        if language != "python":
            yield from (words for words in commands_in(code) if words not in in_order)
    for code in re.findall(r"`([^`]+)`", _BLOCK.sub("", text)):
        for words in commands_in(code.replace("\n", " ")):
            # A sentence may only mention a command, and then it must exist.
            is_mention = words[0] == "elam-cvx" and len(words) <= 2 + ("study" in words)
            yield [*words, "--help"] if is_mention else words


def write_stand_ins(words):
    """Write, into the current folder, a small file for each input that these words may name.

    A table has the target `y`, and each of the columns in `roles` that the words name.
    """
    scores, y = alternating_scores(0, 200, 3)
    frame = pd.DataFrame(scores, columns=["trees", "net", "linear"]).assign(y=y)
    roles = {"id": np.arange(200), "k": np.arange(200) // 100, "fold": np.arange(200) // 100}
    for name in ("train.tsv", "test.tsv"):
        frame[["y", "trees", "net"]].to_csv(name, sep="\t", header=False, index=False)
    grades = y + (scores[:, 0] > 0.5)
    dump_svmlight_file(scores, grades, "letor.txt", zero_based=False, query_id=np.arange(200) // 20)
    roles |= {"days": np.ceil(100 * (1 - scores.mean(axis=1))), "died": y}
    frame = frame.assign(**{name: values for name, values in roles.items() if name in words})
    for name in ("oof", "test", "a", "b", "features"):
        frame.to_csv(f"{name}.csv", index=False)
    for name in ("credit", "mammographic", "spambase"):
        np.savez(f"{name}.npz", scores=scores, y=y)
    np.save("scores.npy", scores)
    np.save("y.npy", y)
    for name, opener in (("a9a.bz2", bz2.open), ("a9a.t.gz", gzip.open)):
        with opener(name, "wb") as file:
            dump_svmlight_file(scores, 2 * y - 1, file, zero_based=False)
    for folder in ("oof", "mylab"):
        Path(folder).mkdir()
    frame.to_parquet("oof/part.0.parquet")
    for name in ("my.py", "mylab/losses.py"):
        Path(name).write_text(_OWN_CODE)
