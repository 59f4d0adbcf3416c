"""Parsing and validation of cluster files."""

from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.config.cluster_file import read_cluster_file
from infra.cluster import Price
from infra.remote.sizing import compute_price
from infra.spec import parse_duration
from workloads.errors import InputError

SIX_LINES = """\
name: paper
provider: openstack
cloud: mycloud          # from clouds.yaml; OS_* variables work too
workers: 4
image: ubuntu-24.04
flavor: {vcpus: 2, ram_gb: 4, disk_gb: 40}   # or a flavor's name
"""
CLOUD = ["name: paper", "provider: openstack"]
HOSTS = ["name: lab", "provider: hosts", "master: ada@head", "workers: [n1, n2]"]
SIZES = {"name": None, "vcpus": 2, "ram_gb": 4, "disk_gb": 40}


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_spec(content):
    path = Path("cluster.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cluster_file(path).model_dump(mode="json")


def get_key(text):
    return text.partition(":")[0]


def with_setting(lines, text):
    return "\n".join([*(line for line in lines if get_key(line) != get_key(text)), text])


def assert_rejected(content, *fragments):
    with pytest.raises(InputError) as error:
        read_spec(content)
    for fragment in ("cluster.yaml", *fragments):
        assert fragment in str(error.value)


def test_six_line_example_matches_the_defaults():
    spec = read_spec(SIX_LINES)
    assert spec == read_spec(with_setting(CLOUD, "cloud: mycloud"))
    expected = {"name": "paper", "cloud": "mycloud", "workers": 4, "image": "ubuntu-24.04", "flavor": SIZES}
    assert (expected | {"ttl": "24h", "user": "ubuntu", "ssh_from": ["0.0.0.0/0"]}).items() <= spec.items()


@pytest.mark.parametrize(
    "content",
    [
        SIX_LINES.replace("\n", "\r\n").encode("utf-8-sig"),
        SIX_LINES.encode("utf-16"),
        f"---\n# für das Paper\n{SIX_LINES}...\n",
        "".join(f"    {line}  \n" for line in SIX_LINES.splitlines()),
        f"{SIX_LINES}network:\nmirror:\n",
    ],
    ids=["Notepad", "PowerShell", "document marks", "pasted with its indent", "empty settings"],
)
def test_encodings_and_layouts_are_accepted(content):
    assert read_spec(content) == read_spec(SIX_LINES)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("name: bench_1-a", "bench_1-a"),
        ("name: 2025", "2025"),
        ("name: 2025-01-06", "2025-01-06"),
        ("name: 007", "007"),
        ("provider: OpenStack", "openstack"),
        ("region: no", "no"),
        ("workers: '8'", 8),
        ("workers: 010", 10),
        ("workers: 200", 200),
        ("image: Ubuntu 24.04 LTS (Noble Numbat)", "Ubuntu 24.04 LTS (Noble Numbat)"),
        ("flavor: m1.large", SIZES | {"name": "m1.large"}),
        ("flavor: 3", SIZES | {"name": "3"}),
        ("flavor: 2.10", SIZES | {"name": "2.10"}),
        ("flavor:\n  vcpus: 4\n  ram_gb: 7.5", SIZES | {"vcpus": 4, "ram_gb": 7.5}),
        ("baseline: {vcpus: 16}", SIZES | {"vcpus": 16}),
        ("user: cloud-user", "cloud-user"),
        ("availability_zone: 1", "1"),
        ("anti_affinity: no", False),
        ("boot_volume_gb: 60", 60),
        ("network: lab net", "lab net"),
        ("external_network: Ext-Net", "Ext-Net"),
        ("cidr: 192.168.7.1/24", "192.168.7.0/24"),
        ("dns: 192.0.2.1, 192.0.2.2", ["192.0.2.1", "192.0.2.2"]),
        ("floating_ip: Yes", True),
        ("floating_ip: false\nnetwork: lab", False),
        ("floating_ip: 203.0.113.9", "203.0.113.9"),
        ("ssh_from: 203.0.113.7", ["203.0.113.7/32"]),
        ("ssh_from:\n- 192.0.2.0/24\n- 203.0.113.7", ["192.0.2.0/24", "203.0.113.7/32"]),
        ("ttl: 2 days", "2 days"),
        ("bastion: ada@uni.example@gate.example.org:2222", "ada@uni.example@gate.example.org:2222"),
        ("python: /usr/bin/python3.11", "/usr/bin/python3.11"),
        ("packages: push", "push"),
        (
            "mirror: {pypi: 'http://m.example:81/simple/'}",
            {"apt": None, "pypi": "http://m.example:81/simple"},
        ),
    ],
)
def test_valid_setting_is_parsed(text, value):
    assert read_spec(with_setting(CLOUD, text))[get_key(text)] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name:", "name is missing"),
        ("name: My Paper", "lower-case"),
        ("name: ../paper", "lower-case"),
        (f"name: {'n' * 41}", "up to 40"),
        ("name: local", "taken"),
        ("provider:", "provider is missing"),
        ("provider: openstak", "Did you mean 'openstack'?"),
        ("worker: 4", "Did you mean 'workers'?"),
        ("flavour: m1.large", "Did you mean 'flavor'?"),
        ("floating-ip: true", "Did you mean 'floating_ip'?"),
        ("TTL: 1h", "Did you mean 'ttl'?"),
        ("flavor: {ram: 8}", "Did you mean 'ram_gb'?"),
        ("baseline: {cpus: 8}", "Did you mean 'vcpus'?"),
        ("mirror: {pipy: 'http://m.example'}", "Did you mean 'pypi'?"),
        ("packages: pushed", "Did you mean 'push'?"),
        ("workers: 0", "1"),
        ("workers: 201", "200"),
        ("workers: 1-4", "integer"),
        ("workers: 2.5", "integer"),
        ("workers: true", "valid integer"),
        ("flavor: {ram_gb: 1}", "ram_gb"),
        ("flavor: {ram_gb: 4GB}", "number"),
        ("flavor: {ram_gb: inf}", "finite"),
        ("flavor: {name: m1.large, vcpus: 8}", "not both"),
        ("user: two message", "valid user name"),
        ("anti_affinity: soft", "boolean"),
        ("boot_volume_gb: true", "valid integer"),
        ("cidr: 10.0.0.0/29", "too small for 4 workers"),
        ("cidr: 10.0.0.0/24\nnetwork: lab", "for a new network"),
        ("dns: ns.example.org", "ns.example.org"),
        ("floating_ip: public", "a floating IP that you already have"),
        ("ssh_from: []", "at least 1"),
        ("ssh_from: 192.0.2.0/33", "192.0.2.0/33"),
        ("ssh_from: 0", "0"),
        ("ttl: 24", "with its unit"),
        ("bastion: ssh ada@gate", "USER@HOST"),
        ("bastion: gate:99999", "gate:99999"),
        ("python: python3.12", "absolute path"),
        ("mirror: {apt: m.example}", "http or https"),
    ],
)
def test_invalid_setting_is_named(text, message):
    assert_rejected(with_setting(CLOUD, text), get_key(text), message)


def test_disabled_floating_ip_requires_a_network():
    assert_rejected(with_setting(CLOUD, "floating_ip: false"), "no floating IP", "`network`")


def test_floating_ip_none_means_false():
    assert read_spec(with_setting(CLOUD, "floating_ip: none\nnetwork: lab"))["floating_ip"] is False


@pytest.mark.parametrize(
    "text",
    [
        "mirror: {pypi: 'https://ada:hunter2@m.ex'}",
        "password: hunter2",
    ],
)
def test_password_is_rejected_and_not_echoed(text):
    with pytest.raises(InputError) as error:
        read_spec(with_setting(CLOUD, text))
    assert "hunter2" not in str(error.value)


def test_all_errors_are_reported_together():
    assert_rejected(with_setting(CLOUD, "workers: 0\nttl: soon\nimgae: x"), "workers", "ttl", "imgae")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "YAML mapping"),
        ("- name: paper", "YAML mapping"),
        ("clouds: {science: {}}", "a cluster file is"),
        ("name: quick\ncases: []", "a cluster file is"),
        (f"{SIX_LINES}workers: 8", "line 7"),
        (f"{SIX_LINES}mirror:\n\tapt: http://m.example", "line 8"),
        (f"{SIX_LINES}ttl:1h\nuser: ada", "not valid YAML"),
        (f"{SIX_LINES}4: workers", "4"),
        (b"\x89PNG\r\n\x1a\n\0", "not valid YAML"),
    ],
)
def test_malformed_file_is_rejected(content, message):
    assert_rejected(content, message)


@pytest.mark.parametrize("path", ["cloud.yml", "."])
def test_missing_file_suggests_bench_doctor(path):
    with pytest.raises(InputError, match="bench doctor"):
        read_cluster_file(Path(path))


@pytest.mark.parametrize(("key", "expected_path"), [("keys/id", "lab/keys/id"), ("~/.ssh/id", "ada/.ssh/id")])
def test_key_path_is_relative_to_the_file_or_to_home(tmp_path, monkeypatch, key, expected_path):
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    Path("lab").mkdir()
    Path("lab/hosts.yaml").write_text(with_setting(HOSTS, f"key: {key}"))
    assert read_cluster_file(Path("lab/hosts.yaml")).key == str(tmp_path / expected_path)


@pytest.mark.parametrize(
    ("text", "machines"),
    [
        ("workers: n1", [("n1", None)]),
        ("workers: n1, ada@n2:2222 192.0.2.3", [("n1", None), ("ada@n2:2222", None), ("192.0.2.3", None)]),
        ("workers:\n- n1\n- host: n2\n  address: 10.0.0.2", [("n1", None), ("n2", "10.0.0.2")]),
    ],
)
def test_hosts_workers_are_parsed(text, machines):
    spec = read_spec(with_setting(HOSTS, text))
    assert spec["master"] == {"host": "ada@head", "address": None}
    assert [(machine["host"], machine["address"]) for machine in spec["workers"]] == machines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("master:", "master is missing"),
        ("workers: 4", "list"),
        ("workers: []", "at least 1"),
        ("workers: node[1-4]", "USER@HOST"),
        ("workers: [{host: n1, adress: 10.0.0.1}]", "Did you mean 'address'?"),
        ("cores: 0", "1"),
        ("ram_gb: 1", "2"),
        ("image: ubuntu-24.04", "image is unknown"),
    ],
)
def test_invalid_hosts_setting_is_named(text, message):
    assert_rejected(with_setting(HOSTS, text), get_key(text), message)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90m", 90), ("24H", 1440), ("1.5h", 90), ("1h30m", 90), ("1 day 2 hours", 1560), ("45 mins", 45)],
)
def test_valid_duration_is_parsed(text, minutes):
    assert parse_duration(text) == timedelta(minutes=minutes)


@pytest.mark.parametrize(
    "text", ["", "h", "0h", "-1h", "1h30", "1,5h", "1 month", "500ms", "3651d", "forever"]
)
def test_invalid_duration_is_rejected(text):
    with pytest.raises(ValueError, match=r"with its unit|at most 3650d"):
        parse_duration(text)


@settings(max_examples=40)
@given(st.timedeltas(timedelta(seconds=1), timedelta(days=3650)), st.sampled_from(["", " "]))
def test_duration_is_the_sum_of_its_parts(span, separator):
    hours, rest = divmod(span.seconds, 3600)
    text = separator.join([f"{span.days}d", f"{hours}h", f"{rest // 60}m", f"{rest % 60}s"])
    assert parse_duration(text) == timedelta(span.days, span.seconds)


@pytest.mark.parametrize(
    ("lines", "price"),
    [
        ([*CLOUD, "price: 0.5", "currency: €"], Price(0.5, 0.5, 2.5, "€")),
        ([*CLOUD, "price: 1", "baseline: big", "baseline_price: 4"], Price(1, 4, 9, "")),
        ([*HOSTS, "price: 2"], Price(2, 2, 6, "")),
        (CLOUD, None),
    ],
)
def test_price_covers_every_machine(lines, price):
    Path("cluster.yaml").write_text("\n".join(lines), encoding="utf-8")
    assert compute_price(read_cluster_file(Path("cluster.yaml"))) == price


@pytest.mark.parametrize(
    "lines", [["price: $1"], ["price: -1"], ["price: 1", "baseline: big"], ["baseline_price: 1"]]
)
def test_invalid_price_is_rejected(lines):
    with pytest.raises(InputError, match="price"):
        read_spec("\n".join([*CLOUD, *lines]))
