"""Print pip constraints that pin each dependency to the lowest version allowed."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        if ">=" in requirement:
            print(re.sub(r"\[.*\]", "", requirement).replace(">=", "==", 1))
