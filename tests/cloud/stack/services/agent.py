"""Implement Neutron's networks, routers, floating IPs and security groups in the namespace `fabric`.

The agent reads Neutron's tables, since polling the API this often would take CPU time from the benchmarks.
"""

import subprocess
import time
from pathlib import Path

import pymysql

QUERIES = {
    "networks": "select id from networks where id not in (select network_id from externalnetworks)",
    # A router's interfaces, and the gateway that an operator runs on a shared network.
    "gateways": """
        select a.network_id, ip_address, cidr from ipallocations a
        join subnets s on s.id = subnet_id join routerports using (port_id)
        where port_type = 'network:router_interface' and ip_version = 4
        union select network_id, gateway_ip, cidr from subnets
        join networkrbacs on object_id = network_id where action = 'access_as_shared'""",
    "snat": """
        select cidr, outside.ip_address from routers r
        join ipallocations outside on outside.port_id = gw_port_id
        join routerports p on p.router_id = r.id and port_type = 'network:router_interface'
        join ipallocations inside on inside.port_id = p.port_id join subnets s on s.id = inside.subnet_id
        where enable_snat and ip_version = 4""",
    "floating": """
        select floating_ip_address, fixed_ip_address from floatingips where fixed_port_id is not null""",
    "ports": """
        select port_id, ip_address, port_security_enabled from ipallocations
        join portsecuritybindings using (port_id) where is_ipv4(ip_address)""",
    # One row for each port that a rule applies to, and each member of the rule's remote group.
    "rules": """
        select direction, own.ip_address, coalesce(peer.ip_address, remote_ip_prefix, '0.0.0.0/0'),
               protocol, port_range_min, port_range_max
        from securitygrouprules r join securitygroupportbindings b using (security_group_id)
        join ipallocations own on own.port_id = b.port_id and is_ipv4(own.ip_address)
        left join securitygroupportbindings member on member.security_group_id = remote_group_id
        left join ipallocations peer on peer.port_id = member.port_id and is_ipv4(peer.ip_address)
        where ethertype = 'IPv4' and remote_address_group_id is null
        and (remote_group_id is null or peer.ip_address is not null)""",
}


def run_command(command, input_text):
    subprocess.run(command.split(), input=input_text, text=True, check=True)


def get_bridge_name(network_id):
    return f"br{network_id[:11]}"


def list_bridges_and_addresses(state):
    """Return the bridges and their addresses, as arguments for `ip link` and `ip address`."""
    addresses = {
        f"{ip}/{cidr.split('/')[1]} dev {get_bridge_name(network_id)}"
        for network_id, ip, cidr in state["gateways"]
    }
    return {get_bridge_name(network_id) for (network_id,) in state["networks"]}, addresses


def update_bridges(old_state, new_state):
    old_bridges, old_addresses = list_bridges_and_addresses(old_state)
    bridges, addresses = list_bridges_and_addresses(new_state)
    commands = [
        *(f"address delete {address}" for address in old_addresses - addresses),
        *(f"link delete {name}" for name in old_bridges - bridges),
        # Set a fixed MAC: by default it changes with the bridge's ports, invalidating guests' ARP entries.
        *(f"link add {name} up address 02:00:00:00:00:01 type bridge" for name in bridges - old_bridges),
        *(f"address add {address}" for address in addresses - old_addresses),
    ]
    run_command("ip -batch -", "\n".join(commands))


def build_security_group_chain(state, direction):
    local, remote = ("daddr", "saddr") if direction == "ingress" else ("saddr", "daddr")
    for _, address, port_security_enabled in state["ports"]:
        if not port_security_enabled:
            yield f"ip {local} {address} return"
    for rule_direction, address, peer, protocol, port_min, port_max in state["rules"]:
        if rule_direction == direction:
            match = f"ip protocol {protocol}" if protocol else ""
            if protocol in ("tcp", "udp", "6", "17") and port_min:
                match += f" th dport {port_min}-{port_max}"
            yield f"ip {local} {address} ip {remote} {peer} {match} return"
    yield "drop"


def build_forward_chain(state):
    yield "type filter hook forward priority filter; policy drop"
    yield "ct state established,related accept"
    yield "iifname != ext jump sent"
    yield "oifname != ext jump received"
    yield "iifname ext accept"
    yield "oifname ext accept"
    for (network_id,) in state["networks"]:  # traffic between two networks is dropped by the chain's policy
        yield f"iifname {get_bridge_name(network_id)} oifname {get_bridge_name(network_id)} accept"


def build_ruleset(state):
    chains = {
        "sent": build_security_group_chain(state, "egress"),
        "received": build_security_group_chain(state, "ingress"),
        "forward": build_forward_chain(state),
        "prerouting": [
            "type nat hook prerouting priority dstnat",
            *(
                f"iifname ext ip daddr {external} dnat ip to {internal}"
                for external, internal in state["floating"]
            ),
        ],
        "postrouting": [
            "type nat hook postrouting priority srcnat",
            *(
                f"oifname ext ip saddr {internal} snat ip to {external}"
                for external, internal in state["floating"]
            ),
            *(
                f"oifname ext ip saddr {internal} snat ip to {external}"
                for internal, external in state["snat"]
            ),
        ],
    }
    lines = ["flush ruleset", "table inet cloud {"]
    for name, rules in chains.items():
        lines += [f"chain {name} {{", *rules, "}"]
    lines += ["}", *(f"# port {port}" for port, _, _ in state["ports"])]  # the driver waits for its port
    return "\n".join(lines) + "\n"


def main():
    database = pymysql.connect(unix_socket="/run/cloud/mysql.sock", user="root", database="neutron")
    cursor = database.cursor()
    applied_state = dict.fromkeys(QUERIES, ())
    while True:
        state = {}
        for name, query in QUERIES.items():  # in one transaction, so the results are consistent
            cursor.execute(query)
            state[name] = sorted(cursor.fetchall(), key=str)
        database.commit()
        if state != applied_state:
            ruleset = build_ruleset(state)
            run_command("nft -f -", ruleset)
            update_bridges(applied_state, state)
            Path("/run/cloud/ruleset").write_text(ruleset)
            applied_state = state
        time.sleep(0.4)


if __name__ == "__main__":
    main()
