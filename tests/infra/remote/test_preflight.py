"""Machines that cannot run Spark are rejected, and the error names them."""

import pytest

from infra.errors import PreconditionError
from infra.remote.preflight import inspect_host, validate_hosts
from infra.spec import DEFAULT_PYTHON
from tests.infra.fake_hosts import FakeConnection

JAMMY = "Ubuntu 22.04.5 LTS"


def validate_pair(master, worker, python=DEFAULT_PYTHON, *, after_install=False):
    facts = {
        "master": inspect_host(FakeConnection(**master), python),
        "worker-1": inspect_host(FakeConnection(**worker), python),
    }
    validate_hosts(facts, python, after_install=after_install)


@pytest.mark.parametrize(
    ("worker", "message"),
    [
        ({"system": JAMMY, "python": "3.10.12"}, rf"worker-1 runs {JAMMY}, .* Python 3\.10\.12: too old"),
        ({"python": "3.9.2"}, r"Python 3\.9\.2: too old"),
        ({"python": "3.13.1"}, r"master has Python 3\.12\.3 on x86_64; worker-1 has Python 3\.13\.1"),
        ({"machine": "aarch64"}, r"same interpreter, .* worker-1 has Python 3\.12\.3 on aarch64"),
        ({"sudo": ""}, "worker-1 cannot use sudo without a password"),
        ({"system": "Rocky Linux 9.5", "apt": ""}, r"worker-1 runs Rocky Linux 9\.5, but Ubuntu or Debian"),
    ],
    ids=["22.04", "3.9", "mixed versions", "mixed processors", "no sudo", "no apt"],
)
def test_unsupported_worker_is_rejected(worker, message):
    with pytest.raises(PreconditionError, match=message):
        validate_pair({}, worker)


def test_old_ubuntu_is_accepted_with_a_newer_interpreter():
    jammy = {"system": JAMMY, "python": "3.11.0rc1"}
    validate_pair(jammy, jammy, "/usr/bin/python3.11", after_install=True)


def test_missing_interpreter_is_accepted_only_before_apt_installs_it():
    validate_pair({}, {"python": ""}, "/usr/bin/python3.12")
    for python, after_install in (("/usr/bin/python3.12", True), ("/opt/python/bin/python3", False)):
        with pytest.raises(PreconditionError, match=f"worker-1 .* has no {python}"):
            validate_pair({}, {"python": ""}, python, after_install=after_install)
