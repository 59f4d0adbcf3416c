"""Selecting from listings of images and flavors. Nothing in this module sends a request."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from infra.errors import PreconditionError
from infra.spec import DEFAULT_PYTHON, MIN_MEMORY_GB, Flavor

RELEASES_BY_CODE_NAME = {
    "bionic": "18.04",
    "focal": "20.04",
    "jammy": "22.04",
    "noble": "24.04",
    "resolute": "26.04",
}
MIN_UBUNTU_RELEASE = "24.04"
MB_PER_GB = 1000  # some clouds advertise 4000 MB as 4 GB
MIN_DISK_GB = 10
MAX_LISTED_CHOICES = 20
SPECIAL_HARDWARE_PATTERN = re.compile("gpu|pci_passthrough|baremetal|custom_")  # in a flavor's extra specs


def format_choices(choices: Iterable[str]) -> str:
    """Return `choices` as indented lines, to append to an error message."""
    lines = list(choices) or ["(none)"]
    if len(lines) > MAX_LISTED_CHOICES:
        lines = [*lines[:MAX_LISTED_CHOICES], f"and {len(lines) - MAX_LISTED_CHOICES} more"]
    return "".join(f"\n  {line}" for line in lines)


def format_names_and_ids(resources: Iterable[Any]) -> str:
    """Return `format_choices` of each resource's name and id."""
    return format_choices(f"{resource.name} ({resource.id})" for resource in resources)


def find_by_name_or_id(name_or_id: str, resources: Sequence[Any]) -> list[Any]:
    """Return every match: OpenStack names are not unique."""
    return [resource for resource in resources if name_or_id in (resource.id, resource.name)]


def parse_ubuntu_release(text: str) -> str | None:
    """Return the Ubuntu release that `text` names by number or code name, such as "24.04"."""
    text = re.sub(r"x86.64|amd64|arm64|aarch64", "", text.lower())
    # Matches ubuntu-24.04, Ubuntu 2404 and Featured-Ubuntu24, but not a build date.
    if version := re.search(r"ubuntu\D*([1-4]\d)(?:[._-]?(04|10))?(?!\d)", text):
        return f"{version[1]}.{version[2] or '04'}"
    if code_name := re.search(rf"(?<![a-z])({'|'.join(RELEASES_BY_CODE_NAME)})(?![a-z])", text):
        return RELEASES_BY_CODE_NAME[code_name[1]]
    return None


def get_image_release(image: Any) -> str | None:
    """Return an image's Ubuntu release, from its properties or else from its name."""
    release = parse_ubuntu_release(f"{image.os_distro} {image.os_version}")
    return release or parse_ubuntu_release(image.name or "")


def filter_active_images(images: Iterable[Any]) -> list[Any]:
    """Return the images that can be booted."""
    return [image for image in images if image.status == "active"]


def filter_supported_images(images: Iterable[Any]) -> list[Any]:
    """Return the images of `MIN_UBUNTU_RELEASE` or later, the oldest release first."""
    supported = (image for image in images if (get_image_release(image) or "") >= MIN_UBUNTU_RELEASE)
    return sorted(supported, key=lambda image: (get_image_release(image), image.name or ""))


def select_image(requested: str, images: Sequence[Any]) -> Any:
    """Return the image with that name or id, or else that release, as in `ubuntu-24.04`.

    Raise `PreconditionError` unless exactly one matches.
    """
    matches = find_by_name_or_id(requested, images)
    if not matches and re.fullmatch(r"ubuntu[ _-]*(\d\d\.\d\d|[a-z]+)( lts)?", requested.lower()):
        release = parse_ubuntu_release(requested)
        matches = [image for image in images if release and get_image_release(image) == release]
    if len(matches) > 1:
        raise PreconditionError(
            f"image: '{requested}' matches several images. Give the name or id of one:"
            + format_names_and_ids(matches)
        )
    if not matches:
        supported = filter_supported_images(images)
        heading = f"Its images of Ubuntu {MIN_UBUNTU_RELEASE} or later are" if supported else "It has"
        raise PreconditionError(
            f"image: the cloud has no '{requested}'. {heading}:{format_names_and_ids(supported or images)}"
        )
    return matches[0]


def validate_image_release(image: Any, python: str) -> None:
    """Raise `PreconditionError` if `python` is the image's default interpreter and is too old."""
    release = get_image_release(image)
    if python == DEFAULT_PYTHON and release and release < MIN_UBUNTU_RELEASE:
        raise PreconditionError(
            f"image: {image.name} is Ubuntu {release}, whose Python is too old for pyspark. Choose Ubuntu "
            f"{MIN_UBUNTU_RELEASE} or later, or name an interpreter of 3.11 or later, as in "
            "`python: /usr/bin/python3.11`."
        )


def format_flavor_size(flavor: Any) -> str:
    """Return a flavor's size, as in "2 vCPU, 4 GB, 40 GB disk"."""
    disk = f"{flavor.disk} GB disk" if flavor.disk else "no disk"
    return f"{flavor.vcpus} vCPU, {flavor.ram / 1024:.3g} GB, {disk}"


def filter_sufficient_flavors(
    requested: Flavor, flavors: Iterable[Any], *, boots_from_volume: bool, has_volumes: bool
) -> list[Any]:
    """Return the enabled flavors of at least the `requested` size: smallest first, special hardware last.

    The disk is ignored with `boots_from_volume`. A diskless flavor is sufficient if the cloud `has_volumes`.
    """

    def is_sufficient(flavor: Any) -> bool:
        has_disk = boots_from_volume or flavor.disk >= requested.disk_gb or (has_volumes and not flavor.disk)
        return has_disk and flavor.vcpus >= requested.vcpus and flavor.ram >= requested.ram_gb * MB_PER_GB

    def get_sort_key(flavor: Any) -> tuple[object, ...]:
        has_special_hardware = any(SPECIAL_HARDWARE_PATTERN.search(key.lower()) for key in flavor.extra_specs)
        needs_extra_volume = not (flavor.disk or boots_from_volume)
        return has_special_hardware, flavor.vcpus, flavor.ram, needs_extra_volume, flavor.disk, flavor.name

    return sorted(
        (flavor for flavor in flavors if is_sufficient(flavor) and not flavor.is_disabled), key=get_sort_key
    )


def select_flavor(
    setting: str, requested: Flavor, flavors: Sequence[Any], *, boots_from_volume: bool, has_volumes: bool
) -> Any:
    """Return the named flavor, or the smallest sufficient one.

    Raise `PreconditionError`, naming the cluster file's `setting`, if there is none that can run Spark.
    """
    if requested.name:
        matches = find_by_name_or_id(requested.name, flavors)
        problem = f"the cloud has no '{requested.name}'"
    else:
        matches = filter_sufficient_flavors(
            requested, flavors, boots_from_volume=boots_from_volume, has_volumes=has_volumes
        )
        problem = (
            f"none has {requested.vcpus} vCPU, {requested.ram_gb:g} GB and {requested.disk_gb} GB of disk"
        )
    if not matches:
        by_size = sorted(flavors, key=lambda flavor: (flavor.vcpus, flavor.ram, flavor.disk))
        choices = format_choices(f"{flavor.name}: {format_flavor_size(flavor)}" for flavor in by_size)
        raise PreconditionError(f"{setting}: {problem}. It has:{choices}")
    selected = matches[0]
    if selected.ram < MIN_MEMORY_GB * MB_PER_GB:
        raise PreconditionError(
            f"{setting}: {selected.name} has {format_flavor_size(selected)}; Spark needs {MIN_MEMORY_GB} GB. "
            "Choose a larger flavor."
        )
    return selected


def is_exact_match(requested: Flavor, flavor: Any, disk_gb: int) -> bool:
    """Return whether `flavor`, with a root disk of `disk_gb`, was requested by name or by this exact size."""
    if requested.name:
        return True
    has_same_memory = requested.ram_gb * MB_PER_GB <= flavor.ram <= requested.ram_gb * 1024
    return bool(has_same_memory and flavor.vcpus == requested.vcpus and disk_gb == requested.disk_gb)


def validate_image_fits(setting: str, flavor: Any, disk_gb: int, image: Any) -> None:
    """Raise `PreconditionError` unless `flavor`, with a root disk of `disk_gb`, can run `image` and Spark."""
    virtual_size_gb = math.ceil((image.virtual_size or 0) / 2**30)
    min_disk_gb = max(MIN_DISK_GB, image.min_disk or 0, virtual_size_gb)
    if disk_gb < min_disk_gb or flavor.ram < (image.min_ram or 0):
        requirement = f"{min_disk_gb} GB of disk"
        if image.min_ram:
            requirement += f" and {image.min_ram} MB of memory"
        raise PreconditionError(
            f"{setting}: {flavor.name} would have {disk_gb} GB of disk and {flavor.ram} MB of memory, but "
            f"{image.name} with Spark needs {requirement}. Choose a larger flavor or `boot_volume_gb`."
        )
