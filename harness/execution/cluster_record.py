"""Storing the cluster file that a sweep ran with, reduced to the keys that are safe to publish."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from harness.results import CLUSTER_FILE
from harness.results.directory import ResultDirectory
from infra.cluster import LOCAL_CLUSTER_NAME
from infra.system.files import write_atomic

if TYPE_CHECKING:
    from infra.spec import ClusterSpec

# Every other key, also one that is added later, may name the author's keys, accounts, hosts or networks.
PUBLIC_KEYS = {
    *("name", "provider", "ttl", "packages", "price", "baseline_price", "currency"),
    *("master", "workers", "baseline", "cores", "ram_gb"),
    *("image", "flavor", "anti_affinity", "config_drive", "boot_volume_gb"),
}


def store_cluster_file(results: ResultDirectory, cluster_name: str) -> None:
    """Write the result set's cluster.yaml from the state of a provisioned cluster. The local one has none."""
    if cluster_name == LOCAL_CLUSTER_NAME:
        return
    from infra.state import ClusterStateDirectory  # cryptography is slow to import

    if state := ClusterStateDirectory(cluster_name).load_state():
        write_atomic(results.path / CLUSTER_FILE, dump_public_spec(state.spec))


def dump_public_spec(spec: "ClusterSpec") -> bytes:
    """Return a cluster file with the PUBLIC_KEYS of `spec`, and a placeholder for each existing machine."""
    content = spec.model_dump(mode="json", exclude_none=True)
    public_content = {
        key: _replace_logins(key, value) for key, value in content.items() if key in PUBLIC_KEYS
    }
    buffer = BytesIO()
    if omitted_keys := spec.model_dump(exclude_defaults=True).keys() - PUBLIC_KEYS:
        buffer.write(
            f"# Omitted as specific to the author's site: {', '.join(sorted(omitted_keys))}.\n".encode()
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(public_content, buffer)
    return buffer.getvalue()


def _replace_logins(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_replace_logins(f"worker-{number}", item) for number, item in enumerate(value, start=1)]
    if isinstance(value, dict):  # a machine, or a flavor, whose sizes do not apply if it has a name
        return f"{name}.invalid" if "host" in value else value.get("name", value)
    return value
