import pytest

from tests.files.samples import score_frame


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def oof(_in_empty_folder):
    """The clean score table, also written to oof.csv."""
    frame = score_frame()
    frame.to_csv("oof.csv", index=False)
    return frame
