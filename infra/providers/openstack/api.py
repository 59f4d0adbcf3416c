"""Error translation, concurrency and polling for requests to the OpenStack APIs."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

from keystoneauth1 import exceptions as keystone
from openstack import exceptions as sdk

from infra.errors import ClusterError

MAX_CONCURRENT_REQUESTS = 8
POLL_INTERVAL_S = 1.0


def describe_error(error: Exception) -> str:
    """Return a one-line description of an SDK or keystoneauth exception."""
    if isinstance(error, sdk.HttpException):
        message = " ".join(str(error.details or error.message).split())
        return f"{message} (HTTP {error.status_code})"
    if isinstance(error, keystone.DiscoveryFailure | keystone.ConnectionError):
        url_match = re.search(r"https?://[^\s,]+?(?=[:.]?(\s|$))", str(error))
        if url_match and "SSL" in str(error):
            return f"the TLS certificate of {url_match[0]} was not accepted"
        if url_match:
            return f"{url_match[0]} did not respond"
    return str(error)


@contextmanager
def translate_api_errors(operation: str) -> Iterator[None]:
    """Raise an API error from the block as a `ClusterError` that reads "`operation` failed: cause"."""
    try:
        yield
    except (sdk.SDKException, keystone.ClientException) as error:
        raise ClusterError(f"{operation} failed: {describe_error(error)}") from None
    except json.JSONDecodeError:
        raise ClusterError(
            f"{operation} failed: the response is not JSON. Check whether the cloud is down."
        ) from None


def run_concurrently(requests: Iterable[Callable[[], object]]) -> None:
    """Run `requests` in a thread pool, and raise the first exception.

    After an exception or Ctrl-C, queued requests are cancelled and running ones are awaited, so that a
    rollback finds every resource that they create.
    """
    pool = ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS)
    try:
        for future in as_completed([pool.submit(request) for request in requests]):
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def poll_with_backoff(timeout_s: float) -> Iterator[float]:
    """Yield the elapsed seconds, at increasing intervals, until `timeout_s` has passed."""
    start_time = time.monotonic()
    while (elapsed_s := time.monotonic() - start_time) < timeout_s:
        yield elapsed_s
        time.sleep(POLL_INTERVAL_S * min(5, 1 + elapsed_s / 30))
