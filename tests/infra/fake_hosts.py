"""A fake SSH connection that answers only the host inspection."""

UBUNTU_FACTS = {
    "system": "Ubuntu 24.04.2 LTS",
    "apt": "/usr/bin/apt-get",
    "sudo": "yes",
    "machine": "x86_64",
    "glibc": "2.39",
    "python": "3.12.3",
    "cores": 2,
    "memory_kb": 4_000_000,
    "owner": "",
}


class FakeConnection:
    def __init__(self, **facts):
        self.facts = UBUNTU_FACTS | facts

    def run_command(self, description, _):
        assert description == "Inspecting the host"
        return "".join(f"{key}={value}\n" for key, value in self.facts.items())
