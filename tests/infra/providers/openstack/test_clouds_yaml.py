"""A clouds.yaml that was edited by hand."""

from tests.infra.providers.openstack.fake.keystone import PASSWORD, TOKEN
from tests.infra.providers.openstack.helpers import edit_clouds_yaml, run_bench, run_provision


def test_missing_password_is_read_from_the_environment(cloud, monkeypatch):
    edit_clouds_yaml(f"      password: {PASSWORD}\n", "")
    assert "set OS_PASSWORD" in run_bench("doctor").stderr
    monkeypatch.setenv("OS_PASSWORD", PASSWORD)
    assert "cloud: science" in run_bench("doctor").stdout


def test_openrc_password_is_not_sent_to_another_cloud(cloud, monkeypatch):
    edit_clouds_yaml(f"      password: {PASSWORD}\n", "")
    monkeypatch.setenv("OS_PASSWORD", PASSWORD)
    monkeypatch.setenv("OS_AUTH_URL", f"{cloud.origin}/another")
    result = run_provision("--dry-run")
    assert result.exit_code == 2
    assert "it has no password" in result.stderr
    assert not cloud.get_requests("POST .*")


def test_only_a_token_login_prints_the_expiry_note(cloud):
    note = "cannot renew its token. Once that has expired, a teardown needs a new login."
    assert note not in run_provision("--dry-run").stderr
    edit_clouds_yaml(f"username: ada\n      password: {PASSWORD}", f"token: {TOKEN}")
    edit_clouds_yaml("      user_domain_name: Default\n", "")
    edit_clouds_yaml("    auth:", "    auth_type: v3token\n    auth:")
    result = run_provision("--dry-run")
    assert result.exit_code == 0
    assert note in result.stderr


def test_invalid_yaml_is_an_error_that_names_the_file(cloud):
    edit_clouds_yaml("      password", "\tpassword")
    result = run_bench("teardown", "--expired", "--yes")
    assert result.exit_code != 0
    assert "config.yaml, line 6" in result.stderr
    assert PASSWORD not in result.output
