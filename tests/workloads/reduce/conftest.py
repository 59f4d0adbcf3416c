import pytest
from threadpoolctl import threadpool_limits

import workloads.reduce.reference  # noqa: F401  (its libraries must be loaded to be limited)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On matrices this small, more threads only add synchronisation overhead."""
    with threadpool_limits(1):
        yield
