"""Finding the data that a result set's plan.yaml names, and that the result set has no copy of."""

import re
from functools import cache
from pathlib import Path

from harness.config.plan import Plan
from harness.results import INPUTS_FILE
from harness.results.inputs import DIRECTORY_PATTERN, InputRecord, Inputs, map_locations, read_inputs
from workloads.errors import InputError

PORTABLE_LOCATION = re.compile(rf"(?P<root>|.*?/)(?P<location>{DIRECTORY_PATTERN}/.+)")


def locate_external_inputs(plan: Plan, plan_directory: Path, *, needs_data: bool) -> Plan:
    """Replace each location that is missing from a result set's inputs/ with the one that its sweep used.

    With `needs_data`, raise InputError if data or labels are in neither. Any other plan is returned as it is.
    """
    data_locations = {location for case in plan.cases for location in (case.data, case.labels)}

    @cache
    def locate_input(text: str) -> str:
        match = PORTABLE_LOCATION.fullmatch(text)
        if not match:
            return text
        root = plan_directory / match["root"]
        records = (read_inputs(root) or Inputs()).records
        record = next((record for record in records if record.portable_location == match["location"]), None)
        if not record or record.is_inside(root):
            return text
        if record.origin and all(Path(record.origin, name).is_file() for name in record.files):
            return record.location
        if needs_data and text in data_locations:
            raise InputError(_describe_missing_data(record, root.resolve()))
        return text

    content = plan.model_dump(exclude_unset=True)
    located_content = map_locations(content, locate_input)
    return plan if located_content == content else Plan.model_validate(located_content)


def _describe_missing_data(record: InputRecord, root: Path) -> str:
    return (
        f"'{record.name}' is not in the result set, nor where its sweep read it. Copy or link its files into "
        f"'{root / record.directory}', or name them with --data and --labels. "
        f"{INPUTS_FILE} has their SHA-256."
    )
