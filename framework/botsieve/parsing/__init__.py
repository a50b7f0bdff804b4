"""Compiled parsing of line logs, for source plugins.

A splitter finds each record's values as `Spans`, and a `Converter` types them as `Records`.
"""

from botsieve.parsing.convert import Converter, Records
from botsieve.parsing.delimited import split_delimited
from botsieve.parsing.fields import COUNT, PORT, TEXT, TIME, Field, Type, column_field
from botsieve.parsing.jsonlines import JsonSplitter, head_records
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
    "head_records",
    "split_delimited",
]
