"""An authenticated connection to one region of a cloud."""

import logging
import re
import warnings
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from keystoneauth1 import exceptions as keystone
from openstack import exceptions as sdk
from openstack.connection import Connection
from urllib3.util import Retry

from infra.errors import PreconditionError
from infra.providers.openstack import credentials
from infra.providers.openstack.api import describe_error, translate_api_errors
from infra.state import Account, ClusterState

MAX_DAYS_PAST_TTL = 14  # a sweep does not stop when `ttl` ends
REQUEST_TIMEOUT_S = 120  # the SDK has no default timeout

warnings.filterwarnings("ignore", module="openstack")  # the SDK triggers its own deprecation warnings
for logger_name in ("openstack", "keystoneauth"):
    logging.getLogger(logger_name).addHandler(logging.NullHandler())


class _RateLimitRetry(Retry):
    """Also retries a POST after HTTP 429, the only status that guarantees that it created nothing."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return status_code == 429 or super().is_retry(method, status_code, has_retry_after)


RETRY_POLICY = _RateLimitRetry(
    total=6,
    connect=2,
    read=2,
    other=0,
    redirect=False,
    backoff_factor=0.5,
    status_forcelist=(500, 502, 503, 504),
    raise_on_status=False,
    retry_after_max=60,
)


class CloudClient:
    """The SDK's service proxies and the account that they act as. `connect` creates one."""

    def __init__(self, connection: Connection, account: Account) -> None:
        self._connection = connection
        self.account = account
        endpoints = self._service_catalog.get_endpoints_data("compute").get("compute", [])
        regions = {str(endpoint.region_name) for endpoint in endpoints}
        self.other_regions = sorted(regions - {str(account.region)})
        self.name = account.cloud or account.auth_url  # for messages
        if self.other_regions:
            self.name += f", region {account.region}"
        self.renewal_problem = credentials.find_renewal_problem(connection.config.config)

    def validate_account(self, state: ClusterState) -> None:
        """Raise `PreconditionError` unless the cluster in `state` was provisioned with this account.

        Another account's listings would be empty, and the cluster would appear to be deleted.
        """
        if state.account != self.account:
            raise PreconditionError(
                f"Cluster {state.spec.name} is at {state.account}, but the credentials in use are for "
                f"{self.account}. Use the ones that it was provisioned with."
            )

    def validate_login_until(self, ttl_end: datetime) -> None:
        """Raise `PreconditionError` unless this login can tear a cluster down, unattended, after a sweep."""
        deadline = max(ttl_end, datetime.now(UTC)) + timedelta(days=MAX_DAYS_PAST_TTL)
        problem = self.renewal_problem
        if not problem:
            with translate_api_errors("Reading the application credential's expiry"):
                expires_at = credentials.get_credential_expiry(
                    self._connection.session, self.account.auth_url
                )
            if expires_at is None or expires_at > deadline:
                return
            problem = (
                f"its application credential expires at {expires_at:%Y-%m-%d %H:%M} UTC, "
                f"and must be valid until {deadline:%Y-%m-%d %H:%M} UTC, "
                f"{MAX_DAYS_PAST_TTL} days after the cluster's `ttl`"
            )
        raise PreconditionError(
            f"The login to {self.name} may expire during the sweep: {problem}. The teardown would then "
            f"fail and leave the servers running.\n{credentials.APPLICATION_CREDENTIAL_ADVICE}"
        )

    # The SDK types its proxies as unions that include obsolete API versions, so these return Any.
    @property
    def compute(self) -> Any:
        return self._connection.compute

    @property
    def network(self) -> Any:
        return self._connection.network

    @property
    def image(self) -> Any:
        return self._connection.image

    @property
    def block_storage(self) -> Any:
        return self._connection.block_storage

    @cached_property
    def has_routers(self) -> bool:
        """False for a cloud with only provider networks, which has no floating IPs either."""
        return any(extension.alias == "router" for extension in self.network.extensions())

    @property
    def has_floating_ips(self) -> bool:
        floating_ip_source = self._connection.config.config.get("floating_ip_source")
        return self.has_routers and str(floating_ip_source).lower() != "none"

    @property
    def has_volumes(self) -> bool:
        urls = self._service_catalog.get_urls(
            "block-storage", interface=None, region_name=self.account.region
        )
        return bool(urls)

    @property
    def _service_catalog(self) -> Any:
        auth_plugin: Any = self._connection.session.auth
        return auth_plugin.get_access(self._connection.session).service_catalog


def connect(cloud_name: str | None = None, region: str | None = None) -> CloudClient:
    """Authenticate with a cloud, or raise `PreconditionError`.

    The default cloud is the one that OS_CLOUD or an openrc names, or the only one in clouds.yaml.
    """
    cloud_name = credentials.select_cloud(cloud_name)
    is_from_environment = cloud_name == credentials.ENVIRONMENT_CLOUD
    source = "the OS_ variables" if is_from_environment else f"cloud {cloud_name}"
    try:
        settings = credentials.load_cloud_region(cloud_name, region)
        settings.config["api_timeout"] = settings.config.get("api_timeout") or REQUEST_TIMEOUT_S
        connection = Connection(config=settings)
        # The authentication request is a POST that is safe to repeat.
        _set_retry_policy(connection, RETRY_POLICY.new(allowed_methods=None))
        account = _authenticate_account(connection, None if is_from_environment else cloud_name)
        _set_retry_policy(connection, RETRY_POLICY)
    except keystone.Unauthorized:
        raise PreconditionError(
            f"Keystone refused the credentials in {source}. "
            "Check the password or application credential, the user, the project and their domains."
        ) from None
    except (keystone.ClientException, sdk.SDKException, ValueError, KeyError) as error:
        raise PreconditionError(f"Signing in with {source} failed: {describe_error(error)}") from None
    return CloudClient(connection, account)


def _set_retry_policy(connection: Connection, policy: Retry) -> None:
    for adapter in connection.session.session.adapters.values():
        adapter.max_retries = policy  # type: ignore[attr-defined]


def _authenticate_account(connection: Connection, cloud_name: str | None) -> Account:
    auth_plugin: Any = connection.session.auth
    access = auth_plugin.get_access(connection.session)
    if not access.project_id:
        raise ValueError("it names no project")
    compute_endpoint = access.service_catalog.endpoint_data_for(
        service_type="compute",
        interface=connection.config.get_interface("compute") or "public",
        region_name=connection.config.get_region_name("compute") or None,
    )
    auth_url = re.sub(r"(/v3)?/*$", "", auth_plugin.auth_url)
    return Account(auth_url, compute_endpoint.region_name, access.project_id, access.user_id, cloud_name)
