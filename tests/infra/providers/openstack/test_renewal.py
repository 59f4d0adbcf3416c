"""`bench run --provision` needs a login that still works when the sweep ends."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness.execution.cluster_lease import ClusterLease
from infra.errors import PreconditionError
from infra.providers.openstack.client import connect
from infra.providers.openstack.credentials import find_renewal_problem, load_cloud_region
from infra.spec import OpenStackSpec
from infra.state import ClusterState, ClusterStateDirectory
from tests.infra.providers.openstack.fake.common import PROJECT
from tests.infra.providers.openstack.fake.keystone import CREDENTIAL_ID, PASSCODE, PASSWORD, TOKEN
from tests.infra.providers.openstack.helpers import DEFAULT_SETTINGS, create_cluster, run_bench

USER_AUTH = {"username": "ada", "user_domain_name": "Default", "project_id": PROJECT}
PASSWORD_AUTH = USER_AUTH | {"password": PASSWORD}
TOKEN_AUTH = {"token": TOKEN, "project_id": PROJECT}
CREDENTIAL_AUTH = {"application_credential_id": CREDENTIAL_ID, "application_credential_secret": PASSWORD}
FEDERATED_AUTH = {"identity_provider": "campus", "protocol": "openid", "project_id": PROJECT}
OIDC_AUTH = FEDERATED_AUTH | {"client_id": "a", "client_secret": "b", "discovery_endpoint": "unused"}
OIDC_PASSWORD_AUTH = OIDC_AUTH | {"username": "ada", "password": PASSWORD}
MFA_AUTH = PASSWORD_AUTH | {"passcode": PASSCODE, "auth_methods": ["v3password", "v3totp"]}


def set_login(cloud, auth_type, auth):
    entry = {"auth_type": auth_type, "auth": {"auth_url": f"{cloud.origin}/identity/v3"} | auth}
    Path(os.environ["OS_CLIENT_CONFIG_FILE"]).write_text(json.dumps({"clouds": {"science": entry}}))


def run_with_provision(*options, **settings):
    Path("cloud.yaml").write_text(json.dumps(DEFAULT_SETTINGS | settings))
    workload = ["--workload", "span", "--data", "synthetic-particles:count=8", "--engine", "spark-tuned"]
    return run_bench("run", *workload, "--nodes", "1", "--provision", "cloud.yaml", *options)


@pytest.mark.parametrize(
    ("auth_type", "auth", "is_renewable"),
    [
        ("password", PASSWORD_AUTH, True),
        ("v3password", PASSWORD_AUTH, True),
        ("v3applicationcredential", CREDENTIAL_AUTH, True),
        ("v3oidcpassword", OIDC_PASSWORD_AUTH, True),
        ("v3oidcclientcredentials", OIDC_AUTH, True),
        ("v3multifactor", PASSWORD_AUTH | {"auth_methods": ["v3password"]}, True),
        ("v3multifactor", MFA_AUTH, False),
        ("v3totp", USER_AUTH | {"passcode": PASSCODE}, False),
        ("token", TOKEN_AUTH, False),
        ("v3token", TOKEN_AUTH, False),
        ("v3oidcpassword", OIDC_PASSWORD_AUTH | {"idp_otp_key": "otp"}, False),
        ("v3oidcauthcode", OIDC_AUTH | {"code": "c"}, False),
        ("v3oidcdeviceauthz", OIDC_AUTH, False),
        ("v3oidcaccesstoken", FEDERATED_AUTH | {"access_token": TOKEN}, False),
        ("v3websso", FEDERATED_AUTH, False),
    ],
)
def test_logins_are_classified_as_the_sdk_loads_them(cloud, auth_type, auth, is_renewable):
    set_login(cloud, auth_type, auth)
    problem = find_renewal_problem(load_cloud_region("science", None).config)
    assert (problem is None) == is_renewable


def test_an_unknown_plugin_is_not_assumed_to_be_renewable():
    assert "auth_type v3campus" in find_renewal_problem({"auth_type": "v3campus", "auth": {}})


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--estimate"]])
@pytest.mark.parametrize(
    ("auth_type", "auth"),
    [("v3token", TOKEN_AUTH), ("v3totp", USER_AUTH | {"passcode": PASSCODE}), ("v3multifactor", MFA_AUTH)],
)
def test_non_renewable_login_is_rejected_before_anything_is_created(cloud, auth_type, auth, options):
    set_login(cloud, auth_type, auth)
    result = run_with_provision(*options)
    assert result.exit_code == 2
    assert f"auth_type {auth_type}" in result.stderr
    assert "openstack application credential create" in result.stderr
    assert cloud.get_requests("POST .*") == cloud.get_requests("POST .*/auth/tokens")
    assert not Path("results").exists()


def test_a_password_login_is_accepted(cloud):
    assert run_with_provision("--dry-run").exit_code == 0


@pytest.mark.parametrize(
    ("remaining_hours", "ttl", "exit_code"),
    [(None, "24h", 0), (3, "24h", 2), (25, "24h", 2), (14 * 24 + 3, "24h", 2), (14 * 24 + 3, "2h", 0)],
)
def test_an_application_credential_must_outlast_the_ttl_by_14_days(cloud, remaining_hours, ttl, exit_code):
    set_login(cloud, "v3applicationcredential", CREDENTIAL_AUTH)
    if remaining_hours:
        expires_at = datetime.now(UTC) + timedelta(hours=remaining_hours)
        cloud.keystone.credential_expires_at = f"{expires_at:%Y-%m-%dT%H:%M:%S.%f}"
    result = run_with_provision("--dry-run", ttl=ttl)
    assert result.exit_code == exit_code
    assert ("its application credential expires at" in result.stderr) == bool(exit_code)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_an_application_credential_with_a_hidden_expiry_is_accepted(cloud, status):
    set_login(cloud, "v3applicationcredential", CREDENTIAL_AUTH)
    injected = cloud.inject_fault("GET .*/application_credentials/.*", status)
    assert run_with_provision("--dry-run").exit_code == 0
    assert injected.hit_count


def test_resume_with_a_pending_teardown_rejects_a_non_renewable_login(cloud):
    state = ClusterState(
        spec=OpenStackSpec(**DEFAULT_SETTINGS),
        account=connect("science").account,
        created_at=datetime.now(UTC),
        made_for="sweep-id",
        nodes=create_cluster(),
    )
    ClusterStateDirectory("paper").save_state(state)
    expected = cloud.list_resources()
    set_login(cloud, "v3token", TOKEN_AUTH)
    with (
        pytest.raises(PreconditionError, match="auth_type v3token") as error,
        ClusterLease().finish_pending_teardown("sweep-id", lambda: True),
    ):
        pytest.fail("the sweep was resumed")
    assert "bench teardown paper" in error.value.__notes__[0]
    assert cloud.list_resources() == expected
