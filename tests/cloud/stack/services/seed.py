"""seed.py identity|resources: create the accounts and endpoints, or the flavors, images and networks."""

import sys
import time

import openstack

ENDPOINTS = {"image": "9292", "placement": "8778", "network": "9696", "compute": "8774/v2.1"}
# 0.225 of a core for each vCPU, so that four m1.medium fit on two cores. A short period keeps latency low.
CPU_QUOTA_SPECS = {"quota:cpu_quota": "4500", "quota:cpu_period": "20000"}
FLAVORS = {
    "m1.small": (1, 2048, 20, CPU_QUOTA_SPECS),
    "m1.medium": (2, 4096, 40, CPU_QUOTA_SPECS),
    "m1.large": (4, 8192, 80, CPU_QUOTA_SPECS),
    "unthrottled": (2, 4096, 41, {}),
    "too-big": (2, 4096, 10**6, {}),  # disk size is not subject to any quota
}
IMAGES = {
    "ubuntu-24.04": {"os_distro": "ubuntu", "os_version": "24.04"},
    "ubuntu-22.04": {"os_distro": "ubuntu", "os_version": "22.04"},
    "no-console": {"console_log": "none"},
}


def seed_identity(cloud):
    keystone = cloud.identity
    service_auth = {"username": "service", "password": "service-password", "project_name": "service"}
    grants = [(service_auth, "admin"), (service_auth, "service")]
    for name in ("demo", "colleague", "demo-elsewhere"):
        grants.append((openstack.config.get_cloud_region(cloud=name).auth, "member"))
    roles = {role.name: role for role in keystone.roles()}
    projects = {}
    users = {}
    for auth, role in grants:
        project = auth["project_name"]
        user = auth["username"]
        if project not in projects:
            projects[project] = keystone.create_project(name=project, domain_id="default")
        if user not in users:
            users[user] = keystone.create_user(name=user, password=auth["password"], domain_id="default")
        keystone.assign_project_role_to_user(projects[project], users[user], roles[role])
    for service_type, port_and_path in ENDPOINTS.items():
        service = keystone.create_service(name=service_type, type=service_type)
        url = f"http://127.0.0.1:{port_and_path}"
        for interface in ("public", "internal"):
            keystone.create_endpoint(
                service_id=service.id, interface=interface, region_id="RegionOne", url=url
            )


def create_network(cloud, name, prefix, **attributes):
    network = cloud.network.create_network(
        name=name, provider_network_type="flat", provider_physical_network=name, **attributes
    )
    pool = {"start": f"{prefix}.10", "end": f"{prefix}.250"}
    cloud.network.create_subnet(
        name=name, network_id=network.id, cidr=f"{prefix}.0/24", ip_version=4, allocation_pools=[pool]
    )


def seed_resources(cloud):
    for name, (vcpus, ram, disk, specs) in FLAVORS.items():
        flavor = cloud.compute.create_flavor(name=name, vcpus=vcpus, ram=ram, disk=disk)
        if specs:
            cloud.compute.create_flavor_extra_specs(flavor, specs)
    stub_image = {
        "data": bytes(4096),
        "disk_format": "raw",
        "container_format": "bare",
        "visibility": "public",
    }
    for name, properties in IMAGES.items():
        cloud.image.create_image(name, **stub_image, **properties)
    create_network(cloud, "public", "198.51.100", is_router_external=True)
    create_network(cloud, "campus", "203.0.113", is_shared=True)

    # No server can be scheduled until nova-compute has reported its inventory to Placement.
    placement = cloud.placement
    while not any(list(placement.resource_provider_inventories(p)) for p in placement.resource_providers()):
        time.sleep(0.5)


if __name__ == "__main__":
    {"identity": seed_identity, "resources": seed_resources}[sys.argv[1]](openstack.connect(cloud="admin"))
