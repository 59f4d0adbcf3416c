"""Identifying a cluster's resources in listings that include other users' resources."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openstack.block_storage.v3.volume import Volume
from openstack.compute.v2 import keypair, server, server_group
from openstack.network.v2 import (
    floating_ip,
    network,
    port,
    router,
    security_group,
    security_group_rule,
    subnet,
)

from infra.providers.openstack.inventory import ResourceType, format_owner_name, format_owner_tag, list_owned
from infra.state import Account

ACCOUNT = Account("https://cloud.example.org", None, "lab", "ada", "science")
EXPIRY = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
OWNER_TAG = "sparksweep user=ada cluster=bench-1 part=master expires=2030-01-02T03:04:05Z"
NEUTRON_CLASSES = {
    ResourceType.FLOATING_IP: floating_ip.FloatingIP,
    ResourceType.PORT: port.Port,
    ResourceType.ROUTER: router.Router,
    ResourceType.SUBNET: subnet.Subnet,
    ResourceType.NETWORK: network.Network,
    ResourceType.RULE: security_group_rule.SecurityGroupRule,
    ResourceType.SECURITY_GROUP: security_group.SecurityGroup,
}


def make_sdk_object(resource_type, account, cluster, tag=None):
    """Return a tagged resource as the SDK parses it from a listing."""
    tag = format_owner_tag(account, cluster, "master", EXPIRY) if tag is None else tag
    name = format_owner_name(resource_type, account, cluster)
    user, project = account.user_id, account.project_id
    common = {"id": f"{project}/{user}/{cluster}", "name": f"{cluster}-master"}
    match resource_type:
        case ResourceType.SERVER:
            return server.Server(**common, metadata={"sparksweep": tag}, user_id=user, tenant_id=project)
        case ResourceType.VOLUME:
            tenant = {"os-vol-tenant-attr:tenant_id": project}
            return Volume(**common, metadata={"sparksweep": tag}, user_id=user, **tenant)
        case ResourceType.KEY_PAIR:
            return keypair.Keypair(name=name, public_key=f"ssh-ed25519 AAAA {tag}", user_id=user)
        case ResourceType.SERVER_GROUP:
            return server_group.ServerGroup(id=common["id"], name=name, user_id=user, project_id=project)
    return NEUTRON_CLASSES[resource_type](**common, description=tag, project_id=project)


class UnfilteredService:
    def __init__(self, resources):
        self._resources = resources

    def __getattr__(self, _):
        return lambda **_: self._resources


def list_owned_from(resource_type, *resources):
    service = UnfilteredService(resources)
    services = dict.fromkeys(("compute", "network", "block_storage"), service)
    return list_owned(
        SimpleNamespace(account=ACCOUNT, name="science", has_volumes=True, has_routers=True, **services),
        resource_type,
    )


def test_tag_and_name_formats_match_existing_clusters():
    assert format_owner_tag(ACCOUNT, "bench-1", "master", EXPIRY) == OWNER_TAG
    assert format_owner_name(ResourceType.KEY_PAIR, ACCOUNT, "bench-1") == "sparksweep_lab_bench-1"
    assert format_owner_name(ResourceType.SERVER_GROUP, ACCOUNT, "bench-1") == "sparksweep_ada_bench-1"


@pytest.mark.parametrize("resource_type", ResourceType)
def test_resources_of_other_accounts_and_clusters_are_not_matched(resource_type):
    others = [replace(ACCOUNT, user_id=user) for user in ("bob", "ada2", "ad", "ada_bench")]
    others += [replace(ACCOUNT, project_id=project) for project in ("zoo", "lab2")]
    owned, longer_name = (
        make_sdk_object(resource_type, ACCOUNT, "bench-1"),
        make_sdk_object(resource_type, ACCOUNT, "bench-10"),
    )
    resources = list_owned_from(
        resource_type,
        *(make_sdk_object(resource_type, other, "bench-1") for other in others),
        owned,
        longer_name,
    )
    assert [(resource.cluster_name, resource.id) for resource in resources] == [
        ("bench-1", owned.id),
        ("bench-10", longer_name.id),
    ]
    assert resources[0].expires_at == (None if resource_type == ResourceType.SERVER_GROUP else EXPIRY)


@pytest.mark.parametrize("resource_type", [ResourceType.SERVER, ResourceType.VOLUME, ResourceType.NETWORK])
def test_names_and_partial_tags_are_not_ownership_tags(resource_type):
    tags = [
        "",
        "bench-1",
        "sparksweep",
        f"copy of {OWNER_TAG}",
        f"{OWNER_TAG} (do not delete)",
        OWNER_TAG.upper(),
    ]
    assert (
        list_owned_from(
            resource_type, *(make_sdk_object(resource_type, ACCOUNT, "bench-1", tag) for tag in tags)
        )
        == []
    )


@pytest.mark.parametrize("resource_type", [ResourceType.SERVER, ResourceType.VOLUME])
def test_copy_by_another_user_is_not_owned_despite_its_tag(resource_type):
    assert (
        list_owned_from(
            resource_type,
            make_sdk_object(resource_type, replace(ACCOUNT, user_id="bob"), "bench-1", OWNER_TAG),
        )
        == []
    )


def test_invalid_expiry_does_not_hide_a_server():
    (resource,) = list_owned_from(
        ResourceType.SERVER,
        make_sdk_object(ResourceType.SERVER, ACCOUNT, "bench-1", OWNER_TAG.replace("2030-01", "never")),
    )
    assert (resource.cluster_name, resource.role, resource.expires_at) == ("bench-1", "master", None)


def test_maximum_tag_length_fits_a_description():
    federated = replace(ACCOUNT, user_id="f" * 64)
    assert len(format_owner_tag(federated, "n" * 40, "ssh-from-255.255.255.255/32", EXPIRY)) <= 255


@settings(max_examples=30)
@given(
    st.sampled_from(ResourceType),
    st.from_regex(r"[a-b0-1][a-b0-1_-]{0,39}", fullmatch=True),
    st.sampled_from(["ada", "Ada", "ada.", "a.a"]),
    st.sampled_from(["lab", "la", "lab1"]),
)
def test_resource_belongs_to_the_account_and_cluster_that_created_it(resource_type, cluster, user, project):
    creator = replace(ACCOUNT, user_id=user, project_id=project)
    resources = list_owned_from(
        resource_type,
        make_sdk_object(resource_type, creator, cluster),
        make_sdk_object(resource_type, ACCOUNT, cluster + "0" if len(cluster) < 40 else "z"),
    )
    assert [resource.cluster_name for resource in resources[:-1]] == ([cluster] if creator == ACCOUNT else [])
    assert resources[-1].cluster_name != cluster
