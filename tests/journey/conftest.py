import pytest
from distributed import LocalCluster


@pytest.fixture(scope="module")
def scheduler():
    """The address of a Dask cluster in this process."""
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its health check's port.
    ) as cluster:
        yield cluster.scheduler_address
