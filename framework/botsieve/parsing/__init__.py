"""Compiled parsing of line logs, for source plugins.

A splitter finds each record's values as `Spans`, and a `Converter` types them as `Records`.
A source's own kernels may read spans with the helpers in `values` and `words`. `columns` splits
quoted and padded text, and `wallclock` reads times that name no zone.
"""

from botsieve.parsing.convert import Converter, complaint
from botsieve.parsing.delimited import split_delimited
from botsieve.parsing.fields import COUNT, PORT, TEXT, TIME, Field, Type, column_field
from botsieve.parsing.jsonlines import JsonSplitter, head_records
from botsieve.parsing.records import Records
from botsieve.parsing.spans import Spans

__all__ = [
    "COUNT",
    "PORT",
    "TEXT",
    "TIME",
    "Converter",
    "Field",
    "JsonSplitter",
    "Records",
    "Spans",
    "Type",
    "column_field",
    "complaint",
    "head_records",
    "split_delimited",
]
