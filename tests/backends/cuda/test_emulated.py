"""The shared contract, with the kernels' own source running on the host."""

import pytest

from tests.backends.contract import BackendContract


class TestEmulated(BackendContract):
    backend = "cuda"

    @pytest.fixture(autouse=True)
    def _emulate(self, plug_in, emulated):
        plug_in(emulated)
