"""A table's columns, found by name as the command finds them."""

from collections.abc import Sequence
from typing import Any

from . import _core


def column_names(table: Any) -> list[str] | None:
    """Those of a DataFrame, or of one of its rows, if they are all text."""
    labels = getattr(table, "columns", None)
    if labels is None and hasattr(table, "iloc"):
        labels = table.index
    if labels is None:
        return None
    names = list(labels)
    return [name.strip() for name in names] if all(isinstance(name, str) for name in names) else None


def own_names(table: Any, width: int) -> list[str] | None:
    """The same, if they can name a model's `width` inputs or outputs."""
    names = column_names(table)
    return names if names is not None and len(names) == len(set(names)) == width else None


def by_name(table: Any, wanted: Sequence[str] | None) -> Any:
    """The wanted columns, in their order. A table that has none of those names is taken by position."""
    if wanted is None:
        return table
    if isinstance(table, tuple) and all(column_names(part) for part in table):
        return _joined_by_name(table, wanted)
    names = column_names(table)
    places = None if names is None else _core.find_inputs(names, wanted)
    if places is None:
        return table
    if hasattr(table, "iloc"):
        return table.iloc[places] if table.ndim == 1 else table.iloc[:, places]
    return table[[table.columns[place] for place in places]]


def like(table: Any, first: Any) -> Any:
    """A second table with its columns in the order of the first's, if it has them all."""
    if isinstance(table, tuple) and isinstance(first, tuple) and len(table) == len(first):
        return tuple(map(like, table, first))
    try:
        return by_name(table, column_names(first))
    except ValueError:
        return table


def _joined_by_name(tables: tuple[Any, ...], wanted: Sequence[str]) -> Any:
    """The same for tables that stand side by side."""
    columns = [(table, name) for table in tables for name in column_names(table) or ()]
    places = _core.find_inputs([name for _, name in columns], wanted)
    return tables if places is None else tuple(by_name(columns[place][0], [columns[place][1]]) for place in places)
