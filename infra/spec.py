"""The models of a cluster file. Their field names are the file's keys, and are stored in cluster.json."""

import re
from abc import abstractmethod
from datetime import timedelta
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MASTER = "master"
BASELINE = "baseline"

MAX_WORKERS = 200  # fits in a /24 subnet
MIN_MEMORY_GB = 2
MAX_TTL = timedelta(days=3650)
DEFAULT_PYTHON = "/usr/bin/python3"
SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}

NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"
USER_PATTERN = r"\w[\w.@-]*"
LOGIN_PATTERN = rf"(?:(?P<user>{USER_PATTERN})@)?(?P<host>\w[\w.-]*)(?::(?P<port>\d{{1,5}}))?"
DURATION_TERM_PATTERN = r"(\d{1,9}(?:\.\d+)?) *(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:econds?)?) *"


def list_node_names(worker_count: int, *, has_baseline: bool) -> list[str]:
    """Return the node names of a cluster: the master, the workers and then the baseline."""
    names = [MASTER, *(f"worker-{index + 1}" for index in range(worker_count))]
    if has_baseline:
        names.append(BASELINE)
    return names


def parse_duration(text: str) -> timedelta:
    """Parse a duration such as "1d 90m". Raise `ValueError` if it is malformed, zero or above `MAX_TTL`."""
    if not re.fullmatch(f"(?:{DURATION_TERM_PATTERN}){{1,4}}", text.lower()):
        raise ValueError("write a duration with its unit, as in 90m, 24h or 7d")
    terms = re.findall(DURATION_TERM_PATTERN, text.lower())
    seconds = sum(float(count) * SECONDS_PER_UNIT[unit[0]] for count, unit in terms)
    if not 0 < seconds <= MAX_TTL.total_seconds():
        raise ValueError(f"it must be greater than zero and at most {MAX_TTL.days}d")
    return timedelta(seconds=seconds)


def _require_pattern(pattern: str, message: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(message)
        return text

    return AfterValidator(validate_text)


def _split_list(value: Any) -> Any:
    return re.split(r"[,\s]+", value.strip()) if isinstance(value, str) else value


def _parse_network(value: Any) -> IPv4Network:
    return IPv4Network(str(value), strict=False)


def _parse_address(value: Any) -> IPv4Address:
    return IPv4Address(str(value))


def _parse_floating_ip(value: Any) -> bool | IPv4Address | None:
    if value is None:
        return None
    booleans = {"true": True, "yes": True, "false": False, "no": False, "none": False}
    text = str(value).lower()
    if text in booleans:
        return booleans[text]
    try:
        return _parse_address(value)
    except ValueError:
        raise ValueError("write true, false, or a floating IP that you already have") from None


def _validate_login(text: str) -> str:
    match = re.fullmatch(LOGIN_PATTERN, text, re.ASCII)
    if not match or match["host"].isdigit():
        raise ValueError("write a machine as HOST, USER@HOST or USER@HOST:PORT, and several as a list")
    if not 0 < int(match["port"] or 22) < 2**16:
        raise ValueError("a port is from 1 to 65535")
    return text


def _normalize_url(text: str) -> str:
    if "@" in urlsplit(text).netloc:
        raise ValueError("a login in the address would appear in the machines' logs")
    return text.rstrip("/")


def _validate_duration(text: str) -> str:
    parse_duration(text)
    return text


Count = Annotated[int, Field(ge=1)]
Memory = Annotated[float, Field(ge=MIN_MEMORY_GB, le=100_000)]
Money = Annotated[float, Field(ge=0, le=10**9)]
Text = Annotated[str, Field(min_length=1, max_length=255)]
Address = Annotated[IPv4Address, BeforeValidator(_parse_address)]
Network = Annotated[IPv4Network, BeforeValidator(_parse_network)]
Login = Annotated[str, AfterValidator(_validate_login)]
User = Annotated[str, _require_pattern(USER_PATTERN, "write a valid user name")]
Url = Annotated[
    str,
    _require_pattern(r"https?://[!-~]+", "write an http or https address"),
    AfterValidator(_normalize_url),
]
ClusterName = Annotated[
    str,
    _require_pattern(NAME_PATTERN, "use up to 40 lower-case letters, digits, - and _"),
    _require_pattern("(?!local$).*", "that name is taken by the cluster on this machine"),
]
InterpreterPath = Annotated[str, _require_pattern(r"/[\w./+-]+", "write the interpreter's absolute path")]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


class PackageMirror(_StrictModel):
    """The package mirrors that replace the machines' default sources."""

    apt: Url | None = None
    pypi: Url | None = None


class ClusterSpec(_StrictModel):
    """The settings common to all providers. Each provider defines a subclass."""

    name: ClusterName
    ttl: Annotated[str, AfterValidator(_validate_duration)] = "24h"
    bastion: Login | None = None
    key: Annotated[str, Field(min_length=1)] | None = None  # the user's SSH key, for a bastion and `hosts`
    python: InterpreterPath = DEFAULT_PYTHON
    packages: Literal["download", "push"] = "download"
    mirror: PackageMirror = PackageMirror()
    price: Money | None = None  # per machine and hour
    baseline_price: Money | None = None
    currency: Annotated[str, Field(max_length=20)] = ""
    provider: str

    @property
    @abstractmethod
    def worker_count(self) -> int:
        """The number of workers, excluding a separate baseline."""

    @model_validator(mode="after")
    def _validate_prices(self) -> Self:
        has_baseline = getattr(self, "baseline", None) is not None
        needs_baseline_price = has_baseline and self.price is not None
        if (self.baseline_price is not None) != needs_baseline_price:
            raise ValueError(
                "baseline_price goes with `price` and `baseline`: give all three, or omit baseline_price"
            )
        return self


class Flavor(_StrictModel):
    """An OpenStack flavor, given by name or by its minimum sizes."""

    name: Text | None = None
    vcpus: Count = 2
    ram_gb: Memory = 4
    disk_gb: Count = 40

    @model_validator(mode="before")
    @classmethod
    def _expand_name_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}

    @model_validator(mode="after")
    def _validate_name_or_sizes(self) -> Self:
        if self.name and self.model_dump(exclude_defaults=True) != {"name": self.name}:
            raise ValueError("give a name or sizes, not both")
        return self


class OpenStackSpec(ClusterSpec):
    """A cluster file with `provider: openstack`."""

    provider: Literal["openstack"]
    cloud: Text | None = None
    region: Text | None = None
    workers: Annotated[Count, Field(le=MAX_WORKERS)] = 4
    image: Text = "ubuntu-24.04"
    flavor: Flavor = Flavor()
    baseline: Flavor | None = None
    user: User = "ubuntu"
    availability_zone: Text | None = None
    anti_affinity: bool = True
    config_drive: bool = False
    boot_volume_gb: Count | None = None
    network: Text | None = None
    external_network: Text | None = None
    cidr: Network | None = None
    dns: Annotated[list[Address], BeforeValidator(_split_list)] = []
    floating_ip: Annotated[bool | IPv4Address | None, BeforeValidator(_parse_floating_ip)] = None
    ssh_from: Annotated[list[Network], BeforeValidator(_split_list), Field(min_length=1, max_length=50)] = [
        IPv4Network("0.0.0.0/0")
    ]

    @property
    def worker_count(self) -> int:
        return self.workers

    @model_validator(mode="after")
    def _validate_networking(self) -> Self:
        if self.network and (self.cidr or self.dns):
            raise ValueError("cidr and dns are for a new network, and `network` names one that exists")
        if self.floating_ip is False and not self.network:
            raise ValueError("with no floating IP a new network cannot be reached: name one with `network`")
        if self.cidr and self.cidr.num_addresses < self.workers + 10:
            raise ValueError(f"cidr {self.cidr} is too small for {self.workers} workers")
        return self


class Machine(_StrictModel):
    """An existing machine, identified by its SSH login."""

    host: Login
    address: Address | None = None  # within the cluster; defaults to the address that SSH connects to

    @model_validator(mode="before")
    @classmethod
    def _expand_login_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"host": value}


class HostsSpec(ClusterSpec):
    """A cluster file with `provider: hosts`."""

    provider: Literal["hosts"]
    master: Machine
    workers: Annotated[
        list[Machine], BeforeValidator(_split_list), Field(min_length=1, max_length=MAX_WORKERS)
    ]
    baseline: Machine | None = None
    user: User | None = None
    cores: Count | None = None  # per worker; defaults to the minimum over the workers
    ram_gb: Memory | None = None  # per worker; defaults to the minimum over the workers

    @property
    def worker_count(self) -> int:
        return len(self.workers)
