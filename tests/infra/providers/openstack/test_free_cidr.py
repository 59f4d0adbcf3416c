"""Selecting the CIDR of a new network."""

from ipaddress import IPv4Network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infra.providers.openstack.networking import find_free_cidr


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        ([], "10.176.0.0/24"),
        (["192.168.0.0/16", "2001:db8::/64"], "10.176.0.0/24"),
        (["10.176.0.128/30", "10.176.2.0/24"], "10.176.1.0/24"),
        (["10.176.0.0/16"], "10.177.0.0/24"),
    ],
)
def test_first_free_cidr_is_selected(used, expected):
    assert str(find_free_cidr(iter(used))) == expected


def test_another_range_is_used_when_10_slash_8_is_in_use():
    cidr = find_free_cidr(["10.0.0.0/8"])
    assert cidr.is_private
    assert not cidr.overlaps(IPv4Network("10.0.0.0/8"))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 255), st.integers(21, 30)), min_size=1))
def test_selected_cidr_overlaps_no_visible_subnet(subnets):
    used = [
        IPv4Network(f"10.176.{third_octet}.{fourth_octet}/{prefix}", strict=False)
        for third_octet, fourth_octet, prefix in subnets
    ]
    cidr = find_free_cidr(map(str, used))
    assert (cidr.is_private, cidr.prefixlen) == (True, 24)
    assert not any(cidr.overlaps(subnet) for subnet in used)
