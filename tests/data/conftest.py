import pytest

from tests.support.streams import FRAME, N


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    for k, start in enumerate(range(0, N, 25_000)):
        part = FRAME.iloc[start : start + 25_000]
        part.to_parquet(path / f"{k}.parquet", row_group_size=10_000, index=True)
    return path
