import gc
import os
from pathlib import Path

import pytest

# Several test processes share the cores; each spinning its own threads would slow them all.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold a time stamp, and every test process must find the same ids."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_finish():
    """The libraries' objects never die, and scanning them again and again takes a while."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=200, help="random problems in the campaign")
    parser.addoption("--mutations", type=int, default=320, help="forged proofs for the checker")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _no_drawing(monkeypatch):
    """For tests that look at no picture. Figures are still built; rendering takes the time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)


@pytest.fixture
def oof(_in_empty_folder):
    """The clean score table, also written to oof.csv."""
    from tests.support.samples import score_frame

    frame = score_frame()
    frame.to_csv("oof.csv", index=False)
    return frame


def _folder(variable, content):
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"needs {content}: set {variable} to the folder that holds them")
    return Path(folder)


@pytest.fixture
def uci_folder():
    return _folder("ELAM_CVX_DATA", "the UCI files")


@pytest.fixture
def scores_folder():
    return _folder("ELAM_CVX_SCORES", "the reference score matrices")


@pytest.fixture
def libsvm_folder():
    return _folder("ELAM_CVX_LIBSVM", "a9a.bz2 and a9a.t.gz")


@pytest.fixture
def pools_folder():
    return _folder("ELAM_CVX_POOLS", "out-of-fold scores of mixed learners")


@pytest.fixture
def classes_folder():
    return _folder("ELAM_CVX_CLASSES", "out-of-fold scores for several classes")
