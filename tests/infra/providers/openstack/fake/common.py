"""Account ids and response builders that the fake services share."""

from datetime import UTC, datetime, timedelta
from itertools import count
from uuid import uuid4

from tests.infra.providers.openstack.fake.http_server import HttpError

USER, OTHER_USER = "a1" * 16, "b2" * 16
PROJECT, OTHER_PROJECT = "c3" * 16, "d4" * 16

FAULT_NAMES = {
    400: "badRequest",
    403: "forbidden",
    404: "itemNotFound",
    409: "conflictingRequest",
    413: "overLimit",
    501: "notImplemented",
}

_seconds = count()


def build_error_body(status, message):
    """Return an error body in Nova's and Cinder's format."""
    return {FAULT_NAMES.get(status, "computeFault"): {"code": status, "message": message}}


def raise_http_error(status, message):
    raise HttpError(status, build_error_body(status, message))


def generate_timestamp():
    """Return a later time at each call."""
    return f"{datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_seconds)):%Y-%m-%dT%H:%M:%SZ}"


def store_resource(table, fields):
    resource = {"id": str(uuid4())} | fields
    table[resource["id"]] = resource
    return resource


def build_zones_body(*names):
    return {"availabilityZoneInfo": [{"zoneName": name, "zoneState": {"available": True}} for name in names]}


def build_version_body(name, href, min_version="", max_version=""):
    links = [{"rel": "self", "href": href}]
    return {
        "id": name,
        "status": "CURRENT",
        "min_version": min_version,
        "version": max_version,
        "links": links,
    }
