import pytest

from tests.data.formats.fuzzing import crashes


@pytest.mark.slow
def test_mutated_files_are_read_or_refused_by_their_cause(tmp_path):
    assert not [crash for crash in crashes(0, tmp_path, 1000) if crash]
