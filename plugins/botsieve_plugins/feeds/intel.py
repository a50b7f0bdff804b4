"""Control servers as a file for Zeek's Intelligence Framework.

A running Zeek keeps an indicator whose row is deleted. So an address that leaves the list stays
in the file for a while, in a row that tells Zeek to remove it.
"""

import re
import time
from collections.abc import Mapping
from urllib.parse import quote

from botsieve_plugins.feeds.feed import DAY_SECONDS, Feed

_HEADER = "#fields indicator indicator_type meta.source meta.desc meta.do_notice meta.remove\n"
_HEADER = _HEADER.replace(" ", "\t")
_ROW = re.compile(r"^([0-9a-f.:]+)\tIntel::ADDR\tbotsieve\t([^\t\n]*)\t[TF]\t([TF])\n", re.M)
_RETRACTION_SECONDS = 7 * DAY_SECONDS
"""Long enough for a Zeek whose copy of the file is fetched only now and then."""


def _row(address: str, description: str, listed: bool) -> str:
    flags = "T\tF" if listed else "F\tT"
    return f"{address}\tIntel::ADDR\tbotsieve\t{description}\t{flags}\n"


def _retraction(seconds: float) -> str:
    """Of two of these, the later sorts last."""
    return time.strftime("Retracted at %Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


class ZeekIntel(Feed):
    def recognises(self, content: str) -> bool:
        return super().recognises(_ROW.sub("", content.removeprefix(_HEADER)))

    def content(self, addresses: Mapping[str, str], before: str, now: float) -> str:
        rows, oldest = {}, _retraction(now - _RETRACTION_SECONDS)
        for address, incident in addresses.items():
            rows[address] = _row(address, f"Control server of incident {quote(incident)}", True)
        for address, description, removed in _ROW.findall(before):
            if address not in addresses and (removed == "F" or description > oldest):
                description = _retraction(now) if removed == "F" else description
                rows[address] = _row(address, description, False)
        return _HEADER + "".join(rows[address] for address in sorted(rows))
