"""Reading the user's SSH configuration and writing a cluster's, checked with the real `ssh -G`."""

import re
import subprocess
from pathlib import Path

import pytest

from infra.errors import PreconditionError
from infra.providers.hosts import resolve_nodes
from infra.spec import HostsSpec
from infra.ssh.config import resolve_route, write_ssh_config
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterStateDirectory, Hop, Node
from tests.infra.providers.openstack.consoles import ECDSA, generate_host_key

HOST_ALIASES = ("Host node a b c", "HostName %h.example.org")


@pytest.fixture
def known_hosts(tmp_path):
    return KnownHosts(tmp_path / "known_hosts")


def format_logins(route):
    return [f"{hop.user}@{hop.address.removesuffix('.example.org')}:{hop.port}" for hop in route]


@pytest.mark.parametrize(
    ("login", "user", "expected"),
    [
        ("node", None, "ada@node:2200"),
        ("node", "bob", "bob@node:2200"),
        ("eve@node:2222", "bob", "eve@node:2222"),
        ("192.0.2.1", None, "default@192.0.2.1:22"),
    ],
)
def test_host_alias_supplies_defaults_for_the_login(
    write_user_ssh_config, known_hosts, login, user, expected
):
    write_user_ssh_config("Host node", "HostName node.example.org", "User ada", "Port 2200")
    assert format_logins(resolve_route(login, known_hosts, key=None, user=user)) == [expected]


def test_explicit_key_precedes_the_configured_keys(write_user_ssh_config, known_hosts, tmp_path):
    write_user_ssh_config("Host node", 'IdentityFile "/keys/my lab"', "IdentityFile ~/second")
    key = tmp_path / "key"
    with pytest.raises(PreconditionError, match="key: there is no file"):
        resolve_route("node", known_hosts, key=str(key))
    key.touch()
    (hop,) = resolve_route("node", known_hosts, key=str(key))
    assert hop.keys == (key, Path("/keys/my lab"), Path.home() / "second")


def test_identity_file_tokens_are_expanded(write_user_ssh_config, known_hosts):
    write_user_ssh_config(*HOST_ALIASES, "IdentityFile /keys/%r@%h")
    (hop,) = resolve_route("ada@node", known_hosts, key=None)
    assert hop.keys == (Path("/keys/ada@node.example.org"),)


@pytest.mark.parametrize(
    ("jumps", "expected"),
    [
        ({"node": "none"}, ""),
        ({"node": "a"}, "default@a:22"),
        ({"node": "ssh://eve@a:2201,bob@b:2202"}, "eve@a:2201 bob@b:2202"),
        ({"node": "a,b,c"}, "default@a:22 default@b:22 default@c:22"),
        ({"node": "c", "c": "b", "b": "a"}, "default@a:22 default@b:22 default@c:22"),
        # Only the first of a list is reached by a ProxyJump of its own.
        ({"node": "b,c", "b": "a", "c": "unused.example.org"}, "default@a:22 default@b:22 default@c:22"),
        ({"node": "eve@192.0.2.1:2201"}, "eve@192.0.2.1:2201"),
    ],
    ids=["none", "one", "two", "three", "nested", "mixed", "numeric"],
)
def test_jump_hosts_are_in_connection_order_with_their_own_users(
    write_user_ssh_config, known_hosts, jumps, expected
):
    write_user_ssh_config(*HOST_ALIASES, *(f"Host {host}\nProxyJump {jump}" for host, jump in jumps.items()))
    assert format_logins(resolve_route("node", known_hosts, key=None, user="ada")) == [
        *expected.split(),
        "ada@node:22",
    ]


def test_proxy_jump_cycle_is_rejected(write_user_ssh_config, known_hosts):
    write_user_ssh_config(*HOST_ALIASES, "Host node b", "ProxyJump a", "Host a", "ProxyJump b")
    with pytest.raises(PreconditionError, match=r"node: its ProxyJump .* cannot be followed"):
        resolve_route("node", known_hosts, key=None)


@pytest.mark.parametrize("host", ["node", "a"])
def test_proxy_command_on_the_route_is_rejected(write_user_ssh_config, known_hosts, host):
    write_user_ssh_config(*HOST_ALIASES, f"Host {host}", "ProxyCommand false", "Host node", "ProxyJump a")
    with pytest.raises(PreconditionError, match=r"node: a ProxyCommand cannot be used.*`bastion`"):
        resolve_route("node", known_hosts, key=None)


def test_bastion_overrides_the_configured_proxies(write_user_ssh_config, known_hosts):
    write_user_ssh_config(*HOST_ALIASES, "Host node", "ProxyJump c", "Host b", "ProxyCommand false")
    spec = HostsSpec(name="lab", provider="hosts", master="node", workers=["b"], user="ada", bastion="a")
    assert [format_logins(node.route) for node in resolve_nodes(spec, known_hosts)] == [
        ["default@a:22", "ada@node:22"],
        ["default@a:22", "ada@b:22"],
    ]


def test_hashed_known_hosts_are_pinned_for_each_hop(write_user_ssh_config, known_hosts, tmp_path):
    write_user_ssh_config(*HOST_ALIASES, "Host node", "ProxyJump a:2201,b,c", "Host b", "HostKeyAlias gate")
    entries = {
        "node.example.org": generate_host_key("node"),
        "node.example.org,192.0.2.1": ECDSA,
        "a.example.org": generate_host_key("another port"),
        "[a.example.org]:2201": generate_host_key("a"),
        "@cert-authority *.example.org": generate_host_key("authority"),
    }
    user_hosts_path = tmp_path / "user_hosts"
    user_hosts_path.write_text("".join(f"{names} {key} a comment\n" for names, key in entries.items()))
    subprocess.run(["ssh-keygen", "-H", "-f", user_hosts_path], check=True, capture_output=True)
    assert "node.example.org" not in user_hosts_path.read_text()
    (tmp_path / "global_hosts").write_text(f"gate {generate_host_key('b')}\n")
    pinned = [known_hosts.get_keys(hop.alias) for hop in resolve_route("node", known_hosts, key=None)]
    assert pinned == [
        [generate_host_key("a")],
        [generate_host_key("b")],
        [],
        [generate_host_key("node"), ECDSA],
    ]


def get_output_lines(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout.splitlines()


def query_options(config, host):
    return dict(line.partition(" ")[::2] for line in get_output_lines("ssh", "-G", "-F", config, host))


def expand_tokens(text, **tokens):
    """`ssh -G` does not expand the tokens of some options."""
    return re.sub("%(.)", lambda match: (tokens | {"%": "%"})[match[1]], text)


def test_written_config_works_in_a_directory_with_special_characters(tmp_path, monkeypatch):
    home = tmp_path / """Ada's "100%" %h [a]*"""
    monkeypatch.setenv("BENCH_HOME", str(home))
    directory = ClusterStateDirectory("lab")
    directory.create_secrets()
    user_key = home / "user key"
    user_key.touch()
    gate = Hop(
        alias="gate", address="gate.example.org", port=2201, user="ada", keys=(user_key, home / "none")
    )
    master, worker = (Hop(alias=f"id-{n}", address=f"192.0.2.{n}", user="ubuntu") for n in (1, 2))
    nodes = [Node(name="master", route=(gate, master)), Node(name="worker-1", route=(gate, master, worker))]
    config = directory.path / "config"
    host = "worker-1"
    write_ssh_config(config, directory, nodes, socket_directory=home)
    (tmp_path / "2:22").touch()  # which an unquoted [192.0.2.2]:22 would match

    for hop in (worker, master, gate):
        options = query_options(config, host)
        login = [options[option] for option in ("hostname", "port", "user", "hostkeyalias")]
        assert login == [hop.address, str(hop.port), hop.user, hop.alias]
        assert expand_tokens(options["identityfile"]) == str(user_key if hop.keys else directory.key_path)
        assert options["identitiesonly"] == ("no" if hop.keys else "yes")
        assert options["userknownhostsfile"] == str(directory.known_hosts_path)
        assert options["stricthostkeychecking"] == "true"
        assert options["controlpath"] == str(home / host)
        if hop != gate:
            command = expand_tokens(options["proxycommand"], h=hop.address, p=str(hop.port))
            arguments = get_output_lines("sh", "-c", f'printf "%s\\n" {command}', cwd=tmp_path)
            host = arguments.pop(3)
            assert arguments == ["ssh", "-F", str(config), "-W", f"[{hop.address}]:22"]
    assert "proxycommand" not in options
