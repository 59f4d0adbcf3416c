"""Parsing host keys from a console log. Pinning a wrong key would block the user's SSH access."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from infra.providers.openstack.boot import parse_host_keys
from tests.infra.providers.openstack.consoles import (
    BEGIN,
    BOOTING,
    ECDSA,
    END,
    RSA,
    format_boot_log,
    format_key_block,
    generate_host_key,
)

ED25519 = generate_host_key("first boot")
KEYS = [ECDSA, ED25519, RSA]
AUDIT = '[   21.702113] audit: type=1400 audit(1736157621.412:9): apparmor="STATUS"\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize(
    "prefix", ["", "[   21.688410] cloud-init[988]: ", "<14>Jan  6 10:00:21 cloud-init: "]
)
def test_line_endings_and_prefixes(prefix, ending):
    assert (
        parse_host_keys("".join(prefix + line + ending for line in format_boot_log(*KEYS).splitlines()))
        == KEYS
    )


def test_key_comment_is_optional():
    assert parse_host_keys(f"{BEGIN}\r\n{ECDSA}\r\n{ED25519} \r\n{END}\r\n") == [ECDSA, ED25519]


def test_unrelated_lines_in_the_block_are_ignored():
    assert (
        parse_host_keys(format_boot_log(*KEYS).replace("root@paper-master\n", f"root@paper-master\n{AUDIT}"))
        == KEYS
    )


def test_login_prompt_prefix_is_ignored():
    assert (
        parse_host_keys(
            "".join(f"paper-master login: {line}\n" for line in format_key_block(*KEYS).splitlines())
        )
        == KEYS
    )


def test_keys_outside_the_block_are_ignored():
    unrelated_line = f"ci-info: {generate_host_key('a user')} ada@laptop\n"
    assert parse_host_keys(unrelated_line + format_boot_log(ED25519) + unrelated_line) == [ED25519]


def test_last_key_block_is_used():
    assert parse_host_keys(format_boot_log(*KEYS) + BOOTING) == KEYS
    assert parse_host_keys(format_boot_log(*KEYS) + format_boot_log(generate_host_key("second boot"))) == [
        generate_host_key("second boot")
    ]


def test_incomplete_block_yields_no_keys():
    block = format_key_block(*KEYS)
    assert not any(parse_host_keys(block[:length]) for length in range(block.index(END)))


@given(st.integers(0, len(format_key_block(*KEYS))))
def test_interleaved_kernel_message_never_yields_a_wrong_key(index):
    block = format_key_block(*KEYS)
    assert set(parse_host_keys(block[:index] + AUDIT + block[index:])) <= set(KEYS)


@given(
    st.integers(0, len(format_key_block(*KEYS))),
    st.sampled_from(["\n", "\r\n\r\nUbuntu 24.04.1 LTS ttyS0\r\n"]),
)
@example(len(BEGIN) + 60, "\n")
def test_interleaved_line_break_never_yields_a_wrong_key(index, interruption):
    """getty's banner begins with one, and is printed at about the same time."""
    block = format_key_block(*KEYS)
    assert set(parse_host_keys(block[:index] + interruption + block[index:])) <= set(KEYS)
