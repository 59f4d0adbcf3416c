"""Selecting images and flavors, with names and sizes from real clouds."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openstack.compute.v2.flavor import Flavor as NovaFlavor
from openstack.image.v2.image import Image

from infra.errors import PreconditionError
from infra.providers.openstack import catalog
from infra.spec import DEFAULT_PYTHON, Flavor


def make_image(name, **fields):
    return Image(id=f"id of {name}", name=name, **fields)


def make_flavor(name, vcpus, ram, disk, **fields):
    return NovaFlavor(id=f"id of {name}", name=name, vcpus=vcpus, ram=ram, disk=disk, **fields)


def select_flavor(flavors, requested=None, *, boots_from_volume=False, has_volumes=False):
    requested = Flavor.model_validate(requested or {})
    return catalog.select_flavor(
        "flavor", requested, flavors, boots_from_volume=boots_from_volume, has_volumes=has_volumes
    )


IMAGES = [
    make_image(name) for name in ("Debian 12", "CC-Ubuntu22.04", "CC-Ubuntu24.04", "ubuntu-26.04", None)
]
STANDARD_FLAVORS = [
    make_flavor("m1.xlarge", 8, 16384, 160),
    make_flavor("m1.tiny", 1, 512, 1),
    make_flavor("m1.large", 4, 8192, 80),
    make_flavor("m1.medium", 2, 4096, 40),
    make_flavor("m1.small", 1, 2048, 20),
]


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("Ubuntu 24.04 LTS (Noble Numbat)", "24.04"),
        ("ubuntu-jammy-22.04-amd64", "22.04"),
        ("CC-Ubuntu24.04", "24.04"),
        ("NeCTAR Ubuntu 22.04 LTS (Jammy) amd64", "22.04"),
        ("noble-server-cloudimg-amd64", "24.04"),
        ("ubuntu-noble-20240410", "24.04"),
        ("Ubuntu-24.04.1-x86_64", "24.04"),
        ("ubuntu_2404_server", "24.04"),
        ("Ubuntu Server 25.10", "25.10"),
        ("Featured-Ubuntu24", "24.04"),
        ("Featured-Ubuntu22", "22.04"),
        ("ubuntu-x86_64-24.04", "24.04"),
        ("ubuntu-20250410", None),
        ("Debian 12 (2024.04)", None),
        ("Rocky-9-grenoble", None),
        (None, None),
    ],
)
def test_release_is_parsed_from_the_image_name(name, release):
    assert catalog.get_image_release(make_image(name)) == release


def test_image_properties_take_precedence_over_the_name():
    assert (
        catalog.get_image_release(make_image("was-jammy", os_distro="ubuntu", os_version="24.04")) == "24.04"
    )


@pytest.mark.parametrize(
    "requested",
    ["ubuntu-24.04", "Ubuntu 24.04 LTS", "ubuntu-noble", "CC-Ubuntu24.04", "id of CC-Ubuntu24.04"],
)
def test_image_is_selected_by_release_name_or_id(requested):
    assert catalog.select_image(requested, IMAGES).name == "CC-Ubuntu24.04"


def test_ambiguous_release_is_rejected_unless_a_name_matches_exactly():
    images = [*IMAGES, make_image("CC-Ubuntu24.04-CUDA")]
    with pytest.raises(PreconditionError, match=r"(?s)several.*\(id of CC-Ubuntu24.04\).*CUDA"):
        catalog.select_image("ubuntu-24.04", images)
    assert catalog.select_image("ubuntu-24.04", [*images, make_image("ubuntu-24.04")]).name == "ubuntu-24.04"


@pytest.mark.parametrize("requested", ["ubuntu-24.04-gpu", "ubuntu-25.04", "ubuntu-nobel", "ubuntu"])
def test_unknown_image_error_lists_the_supported_images(requested):
    with pytest.raises(PreconditionError, match="has no") as error:
        catalog.select_image(requested, IMAGES)
    offered = [line.split()[0] for line in str(error.value).splitlines()[1:]]
    assert offered == ["CC-Ubuntu24.04", "ubuntu-26.04"]


def test_old_ubuntu_requires_another_interpreter():
    old = make_image("ubuntu-jammy-22.04-amd64")
    with pytest.raises(PreconditionError, match=r"is Ubuntu 22\.04, whose Python is too old"):
        catalog.validate_image_release(old, DEFAULT_PYTHON)
    catalog.validate_image_release(old, "/usr/bin/python3.11")
    catalog.validate_image_release(make_image("Debian 12"), DEFAULT_PYTHON)


@pytest.mark.parametrize(
    ("requested", "name"),
    [
        ({}, "m1.medium"),
        ({"vcpus": 3}, "m1.large"),
        ({"ram_gb": 4.5}, "m1.large"),
        ({"disk_gb": 81}, "m1.xlarge"),
        ({"vcpus": 1, "ram_gb": 2, "disk_gb": 20}, "m1.small"),
        ("m1.small", "m1.small"),
        ("id of m1.large", "m1.large"),
    ],
)
def test_smallest_sufficient_or_named_flavor_is_selected(requested, name):
    assert select_flavor(STANDARD_FLAVORS, requested).name == name


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ({"vcpus": 9}, r"(?s)none has 9 vCPU.*m1.xlarge: 8 vCPU, 16 GB, 160 GB disk"),
        ("m1.meduim", r"(?s)has no 'm1.meduim'.*m1.medium"),
        ("m1.tiny", "Spark needs 2 GB"),
    ],
)
def test_unusable_flavor_is_rejected(requested, message):
    with pytest.raises(PreconditionError, match=message):
        select_flavor(STANDARD_FLAVORS, requested)


def test_gpu_and_disabled_flavors_are_skipped():
    gpu = make_flavor("g1", 2, 4096, 40, extra_specs={"resources:VGPU": "1"})
    flavors = [gpu, make_flavor("old", 2, 4096, 40, is_disabled=True), make_flavor("big", 8, 16384, 80)]
    assert select_flavor(flavors).name == "big"


def test_flavor_disk_is_ignored_when_a_volume_replaces_it():
    diskless = make_flavor("v2", 2, 4096, 0)
    small_disk = make_flavor("t2", 2, 4096, 10)
    large = make_flavor("big", 8, 16384, 80)
    assert select_flavor([diskless, small_disk, large]) is large
    assert select_flavor([diskless, small_disk, large], has_volumes=True) is diskless
    assert select_flavor([small_disk, large], has_volumes=True, boots_from_volume=True) is small_disk
    assert select_flavor([diskless, *STANDARD_FLAVORS], has_volumes=True).name == "m1.medium"


@pytest.mark.parametrize(
    ("vcpus", "ram", "disk", "is_exact"),
    [
        (2, 4096, 40, True),
        (2, 4000, 40, True),
        (2, 7000, 40, False),
        (4, 4096, 40, False),
        (2, 4096, 50, False),
    ],
)
def test_exact_flavor_match(vcpus, ram, disk, is_exact):
    assert (
        catalog.is_exact_match(Flavor(), select_flavor([make_flavor("only", vcpus, ram, disk)]), disk)
        is is_exact
    )


@pytest.mark.parametrize(
    ("requirements", "message"),
    [
        ({"min_disk": 41}, "41 GB"),
        ({"virtual_size": 40 * 2**30 + 1}, "41 GB"),
        ({"min_ram": 4097}, "4097 MB"),
    ],
)
def test_image_too_large_for_the_flavor_is_rejected(requirements, message):
    medium = select_flavor(STANDARD_FLAVORS)
    catalog.validate_image_fits(
        "flavor", medium, 40, make_image("a", min_disk=40, virtual_size=40 * 2**30, min_ram=4096)
    )
    with pytest.raises(PreconditionError, match=message):
        catalog.validate_image_fits("flavor", medium, 40, make_image("b", **requirements))


SIZES = st.tuples(st.integers(1, 6), st.integers(2, 8), st.integers(1, 6))


@settings(max_examples=60)
@given(SIZES, st.lists(SIZES, max_size=8))
def test_selected_flavor_is_sufficient_minimal_and_independent_of_order(requested, others):
    def is_sufficient(sizes, other):
        return all(a >= b for a, b in zip(sizes, other, strict=True))

    offered = {str(sizes): sizes for sizes in [*others, (6, 8, 6)]}
    flavors = [
        SimpleNamespace(name=name, vcpus=vcpus, ram=gb * 1024, disk=disk, extra_specs={}, is_disabled=False)
        for name, (vcpus, gb, disk) in offered.items()
    ]
    requested_sizes = dict(zip(("vcpus", "ram_gb", "disk_gb"), requested, strict=True))
    selected = offered[select_flavor(flavors, requested_sizes).name]
    assert is_sufficient(selected, requested)
    assert {
        sizes
        for sizes in offered.values()
        if is_sufficient(sizes, requested) and is_sufficient(selected, sizes)
    } == {selected}
    assert select_flavor(flavors[::-1], requested_sizes).name == str(selected)
