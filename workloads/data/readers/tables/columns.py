"""Resolution of the options label, drop and keep into the role of each column."""

import re
from dataclasses import dataclass

from workloads.data.readers.tables.base import Options, Table, format_list, quote_cell
from workloads.errors import InputError

ID_NAME_PATTERN = re.compile(r"(?i:(.*[ _.-])?id|idx|index|row|no\.?|nr\.?|#)|.*[a-z]I[dD]")
LABEL_NAME_PATTERN = re.compile(
    r"(?i)(class(es)?|labels?|targets?|gt|ground[ _.-]?truth)([ _.-]?(label|name|num|number|code))?"
)
COLUMN_RANGE_PATTERN = re.compile(r"#?([0-9]{1,9})(?:-([0-9]{1,9}))?")


@dataclass(frozen=True)
class ColumnRoles:
    """Column indices by role, counting from 0."""

    features: list[int]
    label: int | None
    blank: list[int]  # skipped, so they must be empty in every row
    kept: set[int]  # the features that the option keep names


def assign_column_roles(table: Table, options: Options) -> ColumnRoles:
    """Return the roles, and append them to `table.notes`.

    Raises `InputError` for invalid options, and for an unconfirmed feature that looks like an ID or a label.
    """
    labels, dropped, kept = (_parse_column_option(key, table, options) for key in ("label", "drop", "keep"))
    if len(labels) > 1:
        raise InputError(f"The option label takes one column, not {len(labels):,}: {options['label']}.")
    if conflicts := (labels & dropped) | (labels & kept) | (dropped & kept):
        raise InputError(
            f"More than one of label, drop and keep names {table.describe_column(min(conflicts))}."
        )
    unassigned = set(range(len(table.names))) - labels - dropped - kept
    index_columns = unassigned & table.index_columns
    blank_columns = unassigned & table.blank_columns
    implicit_features = unassigned - index_columns - blank_columns
    for column in sorted(implicit_features):
        if column in table.counter_columns or ID_NAME_PATTERN.fullmatch(table.names[column]):
            key = table.get_column_key(column)
            raise InputError(
                f"It appears that {table.describe_column(column)} only identifies rows, so as a feature it "
                f"would distort the results. Exclude it with drop={key}, or use it with keep={key}."
            )
        if not labels and len(implicit_features) > 1 and LABEL_NAME_PATTERN.fullmatch(table.names[column]):
            key = table.get_column_key(column)
            raise InputError(
                f"The name of {table.describe_column(column)} indicates classes, which as a feature would "
                f"distort the results and inflate scores. Use it as the labels with label={key}, exclude it "
                f"with drop={key}, or use it as a feature with keep={key}."
            )
    for role, columns in {
        "The labels": labels,
        "Left out as an index": index_columns,
        "Empty": blank_columns,
    }.items():
        if columns:
            table.notes.append(f"{role}: {format_list(map(table.describe_column, sorted(columns)))}.")
    return ColumnRoles(
        sorted(implicit_features | kept), min(labels, default=None), sorted(blank_columns), kept
    )


def _parse_column_option(option: str, table: Table, options: Options) -> set[int]:
    if option not in options:
        return set()
    value = options[option]
    selectors = [value] if value in table.names else value.split("+")  # a name may contain +
    return {column for selector in selectors for column in _find_columns(selector.strip(), option, table)}


def _find_columns(selector: str, option: str, table: Table) -> list[int]:
    by_name = _find_columns_by_name(selector, table)
    by_position = _find_columns_by_position(selector, table)
    if len(by_name) > 1 or (by_name and by_position and by_name != by_position):
        alternatives = format_list(f"{option}=#{column + 1}" for column in sorted({*by_name, *by_position}))
        raise InputError(f"{option}={selector} matches several columns. Choose: {alternatives}.")
    if not by_name and not by_position:
        names = format_list(map(quote_cell, filter(None, table.names)))
        ending = f", or a name: {names}" if names else "; the table has no header"
        raise InputError(
            f"{option}={selector} matches no column. Give first, last or a number from 1 to "
            f"{len(table.names):,}{ending}."
        )
    return by_name or by_position


def _find_columns_by_name(selector: str, table: Table) -> list[int]:
    """Return the exact matches, or else the case-insensitive ones."""
    matches = [
        column for column, name in enumerate(table.names) if name and name.casefold() == selector.casefold()
    ]
    return [column for column in matches if table.names[column] == selector] or matches


def _find_columns_by_position(selector: str, table: Table) -> list[int]:
    if selector in ("first", "last"):
        data_columns = sorted(set(range(len(table.names))) - table.blank_columns - table.index_columns)
        return data_columns[:1] if selector == "first" else data_columns[-1:]
    match = COLUMN_RANGE_PATTERN.fullmatch(selector)
    if not match:
        return []
    first, last = int(match[1]), int(match[2] or match[1])
    return list(range(first - 1, last)) if 1 <= first <= last <= len(table.names) else []
