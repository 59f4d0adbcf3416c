"""A Nova driver whose servers are systemd-nspawn containers, each on an overlay of one shared image."""

import ipaddress
import json
import os
import shutil
import signal
import subprocess
import time
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from nova.virt import fake

BASE = Path(os.environ["BENCH_TEST_CLOUD"])
RULESET_PATH = Path("/run/cloud/ruleset")  # the nftables ruleset that agent.py last applied


def run_command(command):
    subprocess.run(command.split(), check=True)


class Guest:
    def __init__(self, instance):
        self.instance = instance
        self.name = f"guest-{instance.uuid[:13]}"
        self.state_directory = BASE / "state/guests" / instance.uuid
        self.root_directory = self.state_directory / "root"
        self.console_log = self.state_directory / "console.log"
        self.process = None
        # Nest the guest's cgroups under this process's, so that the host's limits still apply.
        current_cgroups = {}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            current_cgroups |= dict.fromkeys(
                controllers.removeprefix("name=").split(",") if controllers else ["unified"], path
            )
        self.cgroups = {
            controller: Path(f"/sys/fs/cgroup/{controller}{current_cgroups[controller]}/{self.name}")
            for controller in ("memory", "cpu", "systemd", "unified")
            if Path("/sys/fs/cgroup", controller).is_dir()
        }

    def create_root_filesystem(self):
        for directory in ("upper", "work", "root"):
            (self.state_directory / directory).mkdir(parents=True)
        layers = (
            f"lowerdir={BASE}/image,upperdir={self.state_directory}/upper,workdir={self.state_directory}/work"
        )
        subprocess.run(
            ["mount", "-t", "overlay", "-o", f"volatile,{layers}", "overlay", self.root_directory], check=True
        )
        seed_directory = self.root_directory / "var/lib/cloud/seed/nocloud"
        seed_directory.mkdir(parents=True)
        metadata = {
            "instance-id": self.instance.uuid,
            "local-hostname": self.instance.hostname,
            "public-keys": (self.instance.key_data or "").splitlines(),
        }
        (seed_directory / "meta-data").write_text(json.dumps(metadata))
        (seed_directory / "user-data").write_bytes(b64decode(self.instance.user_data or ""))

    def attach_ports(self, ports):
        run_command(f"ip netns add {self.name}")
        run_command(f"ip -n {self.name} link set lo up")
        for index, port in enumerate(ports):
            # Wait for the port's rules: those of a previous server with this address might accept traffic.
            deadline = time.monotonic() + 60
            while port["id"] not in RULESET_PATH.read_text():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the network agent did not apply port {port['id']} within 60 s")
                time.sleep(0.1)
            device = f"eth{index}"
            subnet = port["network"]["subnets"][0]
            prefix_length = ipaddress.ip_network(subnet["cidr"]).prefixlen
            run_command(
                f"ip -n fabric link add tap{port['id'][:11]} up master br{port['network']['id'][:11]} "
                f"type veth peer {device} address {port['address']} netns {self.name}"
            )
            # Without arp_notify, neighbours' ARP caches keep the MAC that previously had this IP address.
            run_command(f"ip netns exec {self.name} sysctl -q net.ipv4.conf.{device}.arp_notify=1")
            run_command(
                f"ip -n {self.name} address add {subnet['ips'][0]['address']}/{prefix_length} dev {device}"
            )
            run_command(f"ip -n {self.name} link set {device} up")
            if index == 0 and subnet["gateway"]["address"]:
                run_command(f"ip -n {self.name} route add default via {subnet['gateway']['address']}")

    def apply_limits(self):
        # Cgroups outlive namespaces, so list them in a file for `cloud down` to delete.
        with (BASE / "state/cgroups").open("a") as cgroups_file:
            cgroups_file.writelines(f"{cgroup}\n" for cgroup in self.cgroups.values())
        for cgroup in self.cgroups.values():
            cgroup.mkdir()
        flavor = self.instance.flavor
        cpu_cgroup = self.cgroups["cpu"]
        (self.cgroups["memory"] / "memory.limit_in_bytes").write_text(f"{flavor.memory_mb}M")
        if self.instance.display_name.endswith("-master"):
            # The master runs no tasks, so a low weight gives it the CPU time that the workers do not use.
            (cpu_cgroup / "cpu.shares").write_text("128")
        elif quota := flavor.extra_specs.get("quota:cpu_quota"):  # for each vCPU, as with libvirt
            (cpu_cgroup / "cpu.cfs_period_us").write_text(
                flavor.extra_specs.get("quota:cpu_period", "100000")
            )
            (cpu_cgroup / "cpu.cfs_quota_us").write_text(str(int(quota) * flavor.vcpus))

    def boot_container(self):
        join_cgroups_script = (
            'for group in $GROUPS_TO_JOIN; do echo $$ >"$group/cgroup.procs"; done; exec "$@"'
        )
        nspawn_command = (
            "systemd-nspawn --boot --register=no --keep-unit --resolv-conf=off --timezone=off "
            f"--link-journal=no --console=read-only --machine={self.name} --uuid={self.instance.uuid} "
            f"--network-namespace-path=/run/netns/{self.name}"
        )
        mount_options = [f"--directory={self.root_directory}", f"--bind={BASE}/state/shared:/mnt/shared"]
        with self.console_log.open("w") as console:
            self.process = subprocess.Popen(
                ["sh", "-ec", join_cgroups_script, "sh", *nspawn_command.split(), *mount_options],
                env={"PATH": os.environ["PATH"], "GROUPS_TO_JOIN": " ".join(map(str, self.cgroups.values()))},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def remove_container(self):
        """Release the guest's resources that exist: Nova also calls this after a failed spawn."""
        while self.process and self.process.poll() is None:
            # nspawn's child is the guest's PID 1. It may not exist yet, or may have just exited.
            pid = self.process.pid
            with suppress(FileNotFoundError, ProcessLookupError):
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    os.kill(int(child), signal.SIGKILL)
            time.sleep(0.1)
        if Path("/run/netns", self.name).exists():
            run_command(f"ip netns delete {self.name}")
        if self.root_directory.is_mount():
            subprocess.run(["umount", self.root_directory], check=True)
        shutil.rmtree(self.state_directory, ignore_errors=True)
        for cgroup in self.cgroups.values():
            for directory, _, _ in os.walk(cgroup, topdown=False):
                Path(directory).rmdir()


class Driver(fake.FakeDriverWithoutFakeNodes):
    vcpus = 64
    memory_mb = 262144
    local_gb = 4000

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.guests = {}

    def get_host_ip_addr(self):
        return "127.0.0.1"  # FakeDriver returns an address outside the cloud

    def spawn(
        self, context, instance, image, files, password, allocations, network_info=None, *args, **kwargs
    ):
        guest = self.guests[instance.uuid] = Guest(instance)
        guest.create_root_filesystem()
        guest.attach_ports(network_info or [])
        guest.apply_limits()
        guest.boot_container()
        super().spawn(context, instance, image, files, password, allocations, network_info, *args, **kwargs)

    def get_console_output(self, context, instance):
        if instance.system_metadata.get("image_console_log") == "none":
            raise NotImplementedError  # Nova returns HTTP 501
        return self.guests[instance.uuid].console_log.read_bytes()

    def destroy(self, context, instance, *args, **kwargs):
        if guest := self.guests.pop(instance.uuid, None):
            guest.remove_container()
        super().destroy(context, instance, *args, **kwargs)
