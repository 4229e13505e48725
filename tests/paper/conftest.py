import os
from pathlib import Path

import pytest


@pytest.fixture
def uci_folder():
    folder = os.environ.get("ELAM_CVX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the UCI files: set ELAM_CVX_DATA to the folder that holds them")
    return Path(folder)
