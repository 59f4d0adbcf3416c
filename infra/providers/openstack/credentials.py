"""The user's credentials, from clouds.yaml or an openrc, and whether they can renew a token unattended."""

import getpass
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from keystoneauth1 import exceptions as keystone
from openstack import exceptions as sdk
from openstack.config import OpenStackConfig
from openstack.config.cloud_region import CloudRegion
from openstack.config.loader import CONFIG_FILES, SECURE_FILES
from yaml import YAMLError, safe_load

from infra.errors import PreconditionError
from infra.providers.openstack.api import describe_error

# The SDK's names for the two clouds that it defines without an entry in clouds.yaml.
ENVIRONMENT_CLOUD = "envvars"
PLACEHOLDER_CLOUD = "defaults"

# keystoneauth renews a token by repeating the login, which works only with a reusable secret. Other
# plugins, third-party ones included, rely on a passcode, a browser, a Kerberos ticket or another token.
RENEWABLE_AUTH_TYPES = frozenset(
    {
        "password",
        "v2password",
        "v3password",
        "v3applicationcredential",
        "v3oidcpassword",
        "v3oidcclientcredentials",
        "v3oauth1",
        "v3oauth2clientcredential",
        "v3oauth2mtlsclientcredential",
        "v3samlpassword",
        "v3adfspassword",
    }
)

APPLICATION_CREDENTIAL_ADVICE = (
    "Create an application credential with `openstack application credential create sparksweep`, or in "
    "Horizon under Identity > Application Credentials. Then use it in clouds.yaml:\n"
    "  auth_type: v3applicationcredential\n"
    "  auth: {auth_url: URL, application_credential_id: ID, application_credential_secret: SECRET}"
)


def list_clouds() -> tuple[list[str], str | None]:
    """Return the names of the configured clouds, and the name of the default cloud if there is one."""
    names = [name for name in _load_config().get_cloud_names() if name != PLACEHOLDER_CLOUD]
    if not os.environ.get("OS_AUTH_URL"):  # OS_PASSWORD alone does not define a cloud
        names = [name for name in names if name != ENVIRONMENT_CLOUD]
    if os.environ.get("OS_CLOUD"):
        return names, os.environ["OS_CLOUD"]
    if len(names) == 1:
        return names, names[0]
    return names, ENVIRONMENT_CLOUD if ENVIRONMENT_CLOUD in names else None


def select_cloud(requested_name: str | None) -> str:
    """Return `requested_name` or the default cloud's name. Raise `PreconditionError` if not configured."""
    names, default_name = list_clouds()
    name = requested_name or default_name
    if name in names:
        return str(name)
    if not names:
        raise PreconditionError(
            "No OpenStack credentials were found. "
            "Put clouds.yaml in ~/.config/openstack, or source an openrc."
        )
    problem = f"clouds.yaml has no cloud '{name}'" if name else "clouds.yaml has several clouds"
    raise PreconditionError(f"{problem}. Name one with `cloud`, --cloud or OS_CLOUD: {', '.join(names)}.")


def load_cloud_region(cloud_name: str, region: str | None) -> CloudRegion:
    """Return the SDK's settings for a cloud and region, prompting for a missing password."""
    config = _load_config(partial(_get_password, cloud_name))
    entry = config.cloud_config["clouds"][cloud_name]
    if region and "regions" not in entry:  # otherwise the SDK accepts only the entry's `region_name`
        entry["region_name"] = region
    return config.get_one(cloud_name, region_name=region or "")


def find_renewal_problem(config: Mapping[str, Any]) -> str | None:
    """Return why the login in a cloud's `config` cannot be repeated unattended, or None if it can."""
    auth_type = config["auth_type"]
    auth = config["auth"]
    if auth_type == "v3multifactor":
        for method in auth["auth_methods"]:
            if method not in RENEWABLE_AUTH_TYPES:
                return f"auth_type v3multifactor with {method} cannot renew its token"
    elif auth_type not in RENEWABLE_AUTH_TYPES:
        return f"auth_type {auth_type} cannot renew its token"
    if auth.get("idp_otp_key"):
        return f"auth_type {auth_type} with idp_otp_key needs a new one-time password to renew its token"
    return None


def get_credential_expiry(session: Any, auth_url: str) -> datetime | None:
    """Return when the session's application credential expires, if it has one and Keystone shows that."""
    access = session.auth.get_access(session)
    credential_id = getattr(access, "application_credential_id", None)
    if not credential_id:
        return None
    url = f"{auth_url}/v3/users/{access.user_id}/application_credentials/{credential_id}"
    # A credential's access rules (401) or the cloud's policy (403, 404) can hide it.
    with suppress(keystone.Unauthorized, keystone.Forbidden, keystone.NotFound):
        if expires_at := session.get(url).json()["application_credential"]["expires_at"]:
            return datetime.fromisoformat(expires_at).replace(tzinfo=UTC)
    return None


def _get_password(cloud_name: str, prompt: str) -> str:
    """Supply a secret that clouds.yaml omits, as the file generated by Horizon does."""
    secret_name = prompt.rstrip(": ").lower()
    # With OS_AUTH_URL set, OS_PASSWORD belongs to an openrc and must not be sent to another cloud.
    if secret_name == "password" and os.environ.get("OS_PASSWORD") and not os.environ.get("OS_AUTH_URL"):
        return os.environ["OS_PASSWORD"]
    if not sys.stdin.isatty():
        raise ValueError(f"it has no {secret_name}. Add one, or set OS_PASSWORD")
    return _prompt_for_secret(cloud_name, secret_name)


@cache  # prompts once per process for each secret
def _prompt_for_secret(cloud_name: str, secret_name: str) -> str:
    return getpass.getpass(f"OpenStack {secret_name} for {cloud_name}: ")


def _load_config(password_callback: Callable[..., str] | None = None) -> OpenStackConfig:
    try:
        _check_syntax([os.environ.get("OS_CLIENT_CONFIG_FILE"), *CONFIG_FILES])
        _check_syntax([os.environ.get("OS_CLIENT_SECURE_FILE"), *SECURE_FILES])
        return OpenStackConfig(pw_func=password_callback, app_name="sparksweep")
    except (YAMLError, ValueError, sdk.SDKException) as error:
        position = getattr(error, "problem_mark", None)
        if position:  # PyYAML's own message could quote a password
            cause = f"{position.name}, line {position.line + 1}, is not valid YAML"
        else:
            cause = describe_error(error)
        raise PreconditionError(f"clouds.yaml cannot be read: {cause}.") from None


def _check_syntax(search_paths: list[str | None]) -> None:
    """Parse the first readable file. The SDK skips an invalid one, which would look like having no clouds."""
    for path in map(Path, filter(None, search_paths)):
        if os.access(path, os.R_OK):
            parse = json.load if path.suffix == ".json" else safe_load
            with path.open("rb") as file:
                parse(file)
            return
