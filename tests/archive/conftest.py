import pytest

from tests.archive.archives import make_archive, run


@pytest.fixture
def archive(tmp_path):
    return make_archive(tmp_path / "archive")


@pytest.fixture
def store(archive, tmp_path):
    run(archive, tmp_path / "store")
    return tmp_path / "store"
