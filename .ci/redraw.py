"""Run the guides, and put the pictures that they draw into docs/images."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"

if __name__ == "__main__":
    for guide in sorted(DOCS.glob("guides/*.md")):
        blocks = re.findall(r"^```python\n(.*?)^```", guide.read_text("utf-8"), re.M | re.S)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec("\n".join(blocks), {"__name__": "guide"})
            shutil.copy(f"{guide.stem}.png", DOCS / "images")
