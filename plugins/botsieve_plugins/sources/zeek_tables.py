"""Zeek conn records that are already a table, as zat and pandas make them."""

import pyarrow as pa
import pyarrow.compute as pc

from botsieve import Wanted
from botsieve.schema import FLOW_COLUMNS
from botsieve_plugins.sources.zeek_columns import Columns, preferred_logs


def adapt(table: pa.Table, columns: Columns, wanted: Wanted) -> pa.Table:
    """The table's conn records, under the names of the flow columns."""
    found = columns.find(table.column_names, wanted.names)
    columns.require(found, wanted.required)
    if "_path" in table.column_names:
        table = _conn_records(table, columns)
    adapted = {column: table[name] for column, name in found.items()}
    for column, values in adapted.items():
        if FLOW_COLUMNS.get(column, pa.string()) == pa.string() and _is_text(values.type):
            text = values.cast(pa.string())
            text = pc.if_else(pc.equal(text, "(empty)"), "", text)
            adapted[column] = pc.if_else(pc.equal(text, "-"), None, text)
    if "ip_proto" in table.column_names and _is_text(adapted["proto"].type):
        name, number = adapted["proto"].cast(pa.string()), table["ip_proto"].cast(pa.string())
        unnamed = pc.and_(pc.equal(name, "unknown_transport"), pc.utf8_is_digit(number))
        adapted["proto"] = pc.if_else(unnamed.fill_null(False), number, name)
    return pa.table(adapted)


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(kind in (pa.string(), pa.large_string()))


def _conn_records(table: pa.Table, columns: Columns) -> pa.Table:
    """Of a table that mixes logs, those with a connection state."""
    logs = paths = table["_path"].cast(pa.string())
    if state := columns.find(table.column_names, ["state"]):
        logs = paths.filter(table[state["state"]].is_valid())
    chosen = preferred_logs(pc.unique(logs).drop_null().to_pylist()) if state else ()
    return table.filter(pc.is_in(paths, pa.array([*chosen, "conn", None], pa.string())))
