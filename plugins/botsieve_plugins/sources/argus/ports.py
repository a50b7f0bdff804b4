"""Reads Argus's ports: numbers, hexadecimal for ICMP, and names unless `ra` was given -n."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.parsing.values import INVALID, parse_count, parse_hex
from botsieve.parsing.words import ANY_CASE, look_up, word_table
from botsieve_plugins.sources.records.part import UNKNOWN

SERVICES = Path("/etc/services")
_USUAL = {
    "ftp-data": 20, "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "bootps": 67,
    "bootpc": 68, "tftp": 69, "http": 80, "www": 80, "kerberos": 88, "pop3": 110, "sunrpc": 111,
    "ntp": 123, "epmap": 135, "loc-srv": 135, "netbios-ns": 137, "netbios-dgm": 138,
    "netbios-ssn": 139, "imap": 143, "imap2": 143, "snmp": 161, "ldap": 389, "https": 443,
    "microsoft-ds": 445, "isakmp": 500, "syslog": 514, "submission": 587, "imaps": 993,
    "pop3s": 995, "ms-sql-s": 1433, "ssdp": 1900, "mysql": 3306, "ms-wbt-server": 3389,
    "sip": 5060, "mdns": 5353, "llmnr": 5355, "ircd": 6667, "http-alt": 8080, "webcache": 8080,
}  # fmt: skip
_PADDED_WIDTH = 6


@cache
def port_names() -> Array:
    """The usual names and this machine's, also as `ra` cuts them to fit a padded column."""
    ports: dict[str, int] = {}
    with suppress(OSError):
        for line in SERVICES.read_text(errors="replace").splitlines():
            words = line.partition("#")[0].lower().split()
            if len(words) > 1 and (number := words[1].partition("/")[0]).isdecimal():
                ports |= dict.fromkeys([words[0], *words[2:]], int(number))
    ports |= _USUAL
    cut: dict[str, set[int]] = {}
    for name, port in ports.items():
        if len(name) > _PADDED_WIDTH:
            cut.setdefault(name[: _PADDED_WIDTH - 1] + "*", set()).add(port)
    ports |= {name: min(meant) for name, meant in cut.items() if len(meant) == 1}
    return word_table({(0, name): port for name, port in ports.items()}, ANY_CASE)


@helper
def read_port(data: Array, at: int, end: int, names: Array) -> int:
    """A port, `UNKNOWN` if it is blank or has a name that is not known here, or `INVALID`."""
    if at >= end:
        return UNKNOWN
    port = parse_count(data, at, end)
    if port == INVALID and end - at > 2 and data[at] == ord("0") and data[at + 1] | 32 == ord("x"):
        port = parse_hex(data, at + 2, end)
    elif port == INVALID:
        port = look_up(names, 0, data, at, end, ANY_CASE)
        if port == INVALID and ord("a") <= data[at] | 32 <= ord("z"):
            return UNKNOWN
    return port if port <= 0xFFFF else INVALID
