import pytest

from tests.backends.cuda.emulator import Emulated, fibre_builder
from torchentropy import backends
from torchentropy.backends import cuda


@pytest.fixture(scope="session")
def fibres(tmp_path_factory):
    return fibre_builder(tmp_path_factory.mktemp("fibres"))


@pytest.fixture(scope="session")
def emulated(fibres):
    return Emulated(fibres)


@pytest.fixture
def plug_in(monkeypatch):
    """Make the cuda back end, also under "auto", run host tensors on a stand-in for a GPU."""

    def plug(gpu):
        monkeypatch.setattr(cuda.driver, "open_gpu", lambda device: gpu)
        cuda._open.cache_clear()
        return gpu

    monkeypatch.setitem(backends._FUSED_FOR_DEVICE, "cpu", "cuda")
    monkeypatch.setattr(backends, "_warned", set())
    yield plug
    cuda._open.cache_clear()
