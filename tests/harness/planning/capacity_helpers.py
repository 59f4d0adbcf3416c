"""Builders for capacity tests. An image is 1 MB by default, and a node takes 400 MB before it holds any."""

from dataclasses import replace
from pathlib import Path

from harness.config.plan import CasePlan, Plan
from harness.planning.capacity import validate_capacity
from harness.planning.request import Request
from harness.planning.sweep import plan_sweep
from infra.cluster import Capacity, FixedSizeProvider, MachineResources
from workloads.errors import InputError

NODE = MachineResources(4096, 40 * 1024)
UNLIMITED = MachineResources(2**40)
STANDARD = Capacity(4, 2, 2, NODE, NODE, NODE)
LAPTOP = Capacity(4, 1, 4, *[MachineResources(8192)] * 3, one_machine=True)


def format_images(count, side=1024):
    return f"synthetic-particles:count={count},height={side},width={side}"


def make_case(workload, data, *engines, name=None, **params):
    return CasePlan(name=name, workload=workload, data=data, engines=list(engines), params=params)


def make_request(*cases, nodes="1-4", cores="1"):
    plan = Plan(cases=list(cases), nodes=nodes, cores=cores)
    return Request("test", plan, Path(), Path(), nodes_are_default=False)


def plan_without_limits(request, capacity):
    """Return the request's cases and cells, for the cores of `capacity` with unlimited memory and disk."""
    unlimited = replace(capacity, master=UNLIMITED, worker=UNLIMITED, baseline=UNLIMITED, one_machine=False)
    sweep = plan_sweep(request, FixedSizeProvider("hosts", "test", unlimited, is_persistent=True))
    return sweep.cases, sweep.cells


def get_capacity_error(capacity, *cases, **sizes):
    """Return the message that rejects `cases`, or None if they fit."""
    try:
        validate_capacity(*plan_without_limits(make_request(*cases, **sizes), capacity), capacity)
    except InputError as error:
        return str(error)
    return None
