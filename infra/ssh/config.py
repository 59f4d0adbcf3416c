"""OpenSSH configuration: reading the user's with `ssh -G`, and writing one for a cluster."""

import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from getpass import getuser
from pathlib import Path

from infra.errors import PreconditionError
from infra.spec import LOGIN_PATTERN
from infra.ssh.known_hosts import KnownHosts
from infra.state import ClusterStateDirectory, Hop, Node
from infra.system.files import write_private

MAX_HOPS = 5

SshOptions = dict[str, list[str]]  # by lower-case option name; an unset option has no values


def require_openssh() -> None:
    """Raise `PreconditionError` if the OpenSSH client is not installed."""
    if not shutil.which("ssh"):
        raise PreconditionError(
            "Ansible needs OpenSSH's client, and there is no `ssh` on the PATH. Install it."
        )


def resolve_route(
    login: str,
    known_hosts: KnownHosts,
    *,
    key: str | None,
    user: str | None = None,
    jump_route: Sequence[Hop] = (),
) -> tuple[Hop, ...]:
    """Return the hops of `ssh LOGIN`, and pin their host keys from the user's known_hosts files.

    `key` is tried before the configured identity files. `user` applies if `login` names none. `jump_route`
    replaces the configured proxies. Raises `PreconditionError` for a missing `key` or an unsupported proxy.
    """
    if key and not Path(key).is_file():
        raise PreconditionError(f"key: there is no file {key}.")
    hops: list[Hop] = []  # built from the destination backwards
    pending_logins = [login]
    while pending_logins:
        match = re.fullmatch(LOGIN_PATTERN, pending_logins.pop().removeprefix("ssh://"))
        if not match or len(hops) == MAX_HOPS:
            raise PreconditionError(f"{login}: its ProxyJump in your SSH configuration cannot be followed.")
        default_user = None if hops else user
        options = _query_options(match["host"], match["user"] or default_user, match["port"])
        hop = _build_hop(options, key)
        hops.insert(0, hop)
        if host_keys := _find_host_keys(options, hop):
            known_hosts.pin_keys(hop.alias, host_keys)
        # Of a ProxyJump list, only the first host is reached through its own proxy settings.
        if not jump_route and not pending_logins:
            if options["proxycommand"]:
                raise PreconditionError(
                    f"{login}: a ProxyCommand cannot be used. Name the jump host as `bastion`."
                )
            jump_hosts = [jump_host for value in options["proxyjump"] for jump_host in value.split(",")]
            pending_logins = [re.sub(r"[][]", "", jump_host) for jump_host in jump_hosts]
    return (*jump_route, *hops)


def _query_options(host: str, user: str | None, port: str | None) -> SshOptions:
    command = ["ssh", "-G"]
    if user:
        command += ["-l", user]
    if port:
        command += ["-p", port]
    result = subprocess.run([*command, host], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise PreconditionError(f"{host}: {result.stderr.strip()}")
    options = defaultdict(list, host=[host])
    for line in result.stdout.splitlines():
        name, _, value = line.partition(" ")
        options[name].append(value)
    return options


def _build_hop(options: SshOptions, key: str | None) -> Hop:
    address = options["hostname"][0]
    port = int(options["port"][0])
    user = options["user"][0]
    # `ssh -G` does not expand the tokens in IdentityFile.
    tokens = {
        "%": "%",
        "d": Path.home(),
        "u": getuser(),
        "h": address,
        "p": port,
        "n": options["host"][0],
        "r": user,
    }
    key_files = [
        re.sub("%(.)", lambda match: str(tokens.get(match[1], match[0])), template)
        for template in options["identityfile"]
    ]
    if key:
        key_files.insert(0, key)
    keys = tuple(Path(key_file).expanduser() for key_file in key_files)
    return Hop(alias=f"{address}_{port}", address=address, port=port, user=user, keys=keys)


def _find_host_keys(options: SshOptions, hop: Hop) -> list[str]:
    default_name = hop.address if hop.port == 22 else f"[{hop.address}]:{hop.port}"
    name = next(iter(options["hostkeyalias"]), default_name)
    host_keys = []
    for path in " ".join(options["userknownhostsfile"] + options["globalknownhostsfile"]).split():
        result = subprocess.run(["ssh-keygen", "-F", name, "-f", path], capture_output=True, text=True)
        host_keys += re.findall(r"^[^#@\s]\S* (\S+ \S+)", result.stdout, re.MULTILINE)
    return host_keys


def write_ssh_config(
    path: Path,
    directory: ClusterStateDirectory,
    nodes: Sequence[Node],
    *,
    socket_directory: Path | None = None,
) -> None:
    """Write a file with which `ssh -F PATH NODE` logs in. `socket_directory` enables connection sharing."""
    names_by_route = {node.route: node.name for node in nodes}
    for node in nodes:
        for length in range(1, len(node.route)):
            names_by_route.setdefault(node.route[:length], f"jump-{len(names_by_route)}")
    lines = []
    for route, name in names_by_route.items():
        jump_route, hop = route[:-1], route[-1]
        lines += [
            f"Host {name}",
            f"HostName {hop.address}",
            f"Port {hop.port}",
            f"User {hop.user}",
            f"HostKeyAlias {hop.alias}",
            f"IdentitiesOnly {'no' if hop.keys else 'yes'}",
        ]
        keys = hop.keys or [directory.key_path]
        lines += [f"IdentityFile {_quote_path(key)}" for key in keys if key.exists()]
        if jump_route:  # ProxyJump would pass this file's path to a shell unquoted
            proxy = shlex.join(["ssh", "-F", str(path), names_by_route[jump_route]]).replace("%", "%%")
            lines.append(f"ProxyCommand {proxy} -W '[%h]:%p'")
        if socket_directory:
            lines += ["ControlMaster auto", f"ControlPath {_quote_path(socket_directory / name)}"]
    lines += [
        "Host *",
        f"UserKnownHostsFile {_quote_path(directory.known_hosts_path)}",
        "GlobalKnownHostsFile none",
        "StrictHostKeyChecking yes",
        "UpdateHostKeys no",
        "BatchMode yes",
        "ControlPersist 30",
        "ConnectTimeout 30",
        "ServerAliveInterval 15",
        "ServerAliveCountMax 8",
    ]
    write_private(path, "".join(f"{line}\n" for line in lines).encode())


def _quote_path(path: Path) -> str:
    escaped = re.sub(r'(["\\])', r"\\\1", str(path)).replace("%", "%%")
    return f'"{escaped}"'
