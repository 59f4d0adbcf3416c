"""The state directory of a provisioned cluster: cluster.json, its SSH key, secret and host keys.

The field names of `ClusterState`, `Account`, `Node` and `Hop` are the format of cluster.json.
"""

import getpass
import re
import secrets
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)
from pydantic import BaseModel, Field, SerializeAsAny, ValidationError, field_validator

from infra.cluster import Worker
from infra.errors import PreconditionError
from infra.registry import PROVIDERS, load_spec_class
from infra.spark import compute_heap_mb
from infra.spec import NAME_PATTERN, ClusterSpec, parse_duration
from infra.system.files import acquire_file_lock, get_state_directory, write_private


class Hop(BaseModel, frozen=True):
    """One SSH login on the route to a node."""

    alias: str  # the name under which the host key is pinned, because clouds reuse addresses
    address: str
    port: int = 22
    user: str
    keys: tuple[Path, ...] = ()  # the user's keys, tried before ssh-agent; if empty, the cluster's key


class Node(BaseModel, frozen=True):
    """One machine of a cluster."""

    name: str
    route: tuple[Hop, ...]  # the jump hosts, followed by the node itself
    address: str = ""  # within the cluster
    cores: int = 0
    memory_mb: int = 0
    origin: tuple[tuple[str, str], ...] = ()  # provider metadata, such as the flavor, for the manifest

    @property
    def worker(self) -> Worker:
        """The Spark worker that runs on this node."""
        return Worker(self.name, self.name, self.cores, compute_heap_mb(self.memory_mb))


@dataclass(frozen=True)
class Account:
    """The cloud account that owns a cluster. A clouds.yaml entry or an openrc can later point elsewhere."""

    auth_url: str
    region: str | None
    project_id: str
    user_id: str
    cloud: str | None = field(compare=False)  # the name in clouds.yaml

    def __str__(self) -> str:
        region = f", region {self.region}" if self.region else ""
        return f"{self.auth_url}{region}, project {self.project_id}, user {self.user_id}"


class ClusterState(BaseModel):
    """The content of cluster.json."""

    format: Literal[1] = 1
    spec: SerializeAsAny[ClusterSpec]
    account: Account | None = None
    created_at: datetime
    created_by: str = Field(default_factory=getpass.getuser)
    made_for: str | None = None  # the id of the sweep after which the cluster must be torn down
    nodes: list[Node] = []  # starts with the master; empty until a provisioning has finished
    touched: list[Node] = []  # every machine that may hold a complete or partial installation

    @field_validator("spec", mode="before")
    @classmethod
    def _parse_spec(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        provider_name = str(value.get("provider"))
        if provider_name not in PROVIDERS:
            raise ValueError(f"provider '{provider_name}' is unknown")
        return load_spec_class(provider_name).model_validate(value)

    @property
    def expires_at(self) -> datetime:
        """The end of the cluster's `ttl`."""
        return self.created_at + parse_duration(self.spec.ttl)

    def get_provisioned_nodes(self) -> list[Node]:
        """Return `nodes`, or raise `PreconditionError` if no provisioning has finished."""
        if not self.nodes:
            raise PreconditionError(
                f"The provisioning of cluster {self.spec.name} has not finished. Run `bench provision` "
                f"again, or remove it with `bench teardown {self.spec.name}`."
            )
        return self.nodes


class ClusterStateDirectory:
    """The directory clusters/NAME, which need not exist. An invalid `name` raises `PreconditionError`."""

    def __init__(self, name: str) -> None:
        if not is_valid_cluster_name(name):
            raise PreconditionError(f"There is no cluster named {name!r}. {describe_known_clusters()}")
        self.name = name
        self.path = get_state_directory() / "clusters" / name
        self.key_path = self.path / "key"
        self.secret_path = self.path / "secret"
        self.known_hosts_path = self.path / "known_hosts"
        self.fingerprint_path = self.path / "seal"  # see `remote.install.compute_install_fingerprint`
        self._state_path = self.path / "cluster.json"

    @classmethod
    def list_all(cls) -> list[Self]:
        """Return the directories that have a cluster.json, except copies such as paper.bak."""
        names = sorted(path.parent.name for path in get_state_directory().glob("clusters/*/cluster.json"))
        return [cls(name) for name in names if is_valid_cluster_name(name)]

    def load_state(self) -> ClusterState | None:
        """Read cluster.json. Return None if it is missing, and raise `PreconditionError` if it is invalid."""
        try:
            return ClusterState.model_validate_json(self._state_path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise PreconditionError(
                f"{self._state_path} is damaged, or was written by a later sparksweep. "
                "Delete that file; `bench teardown CLUSTER.yaml` then finds the cluster without it."
            ) from None

    def save_state(self, state: ClusterState) -> None:
        """Replace cluster.json atomically."""
        write_private(self._state_path, state.model_dump_json(indent=2).encode())

    def delete_state(self) -> None:
        """Delete the directory, including the SSH key."""
        shutil.rmtree(self.path, ignore_errors=True)

    def create_secrets(self) -> None:
        """Generate the SSH key and Spark's authentication secret, unless they exist."""
        if not self.key_path.exists():
            key = Ed25519PrivateKey.generate()
            pem = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
            write_private(self.key_path, pem)
        if not self.secret_path.exists():
            write_private(self.secret_path, secrets.token_hex(32).encode())

    def read_public_key(self) -> str | None:
        """Return the public SSH key in OpenSSH format, or None if the cluster has no key."""
        if not self.key_path.exists():
            return None
        key = load_ssh_private_key(self.key_path.read_bytes(), password=None).public_key()
        return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()

    def acquire_lock(self, command: str) -> AbstractContextManager[None]:
        """Lock the cluster against other commands on this machine, or raise `PreconditionError`."""
        return acquire_file_lock(
            get_state_directory() / "locks" / self.name,  # outside `path`, which is deleted under the lock
            command,
            lambda holder: f"Cluster {self.name} is in use by {holder}. Wait for that, or stop it.",
        )


def load_cluster(name: str | None) -> tuple[ClusterStateDirectory, ClusterState]:
    """Load cluster `name`, or the only cluster if `name` is None. Raise `PreconditionError` otherwise."""
    directories = [ClusterStateDirectory(name)] if name else ClusterStateDirectory.list_all()
    state = directories[0].load_state() if len(directories) == 1 else None
    if state is None:
        problem = f"There is no cluster named '{name}'." if name else "Name a cluster."
        raise PreconditionError(f"{problem} {describe_known_clusters()}")
    return directories[0], state


def is_valid_cluster_name(text: str) -> bool:
    """Return whether `text` has the syntax of a cluster name."""
    return bool(re.fullmatch(NAME_PATTERN, text))


def describe_known_clusters() -> str:
    """Return a sentence, for error messages, that lists the clusters with a state file."""
    names = [directory.name for directory in ClusterStateDirectory.list_all()]
    return f"Clusters on this machine: {', '.join(names)}." if names else "This machine has no cluster state."


def format_owner_id(cluster_name: str, state: ClusterState | None) -> str:
    """Return the content of a node's owner file. Users may share both a login and a cluster name."""
    user = state.created_by if state else getpass.getuser()
    return f"{cluster_name} of {user}"
