"""Files that botsieve ships for other programs."""

from pathlib import Path

_HERE = Path(__file__).parent
_IN_WHEEL, _IN_CHECKOUT = _HERE.parent / "zeek_scripts", _HERE.parents[2] / "zeek_scripts"

FILES = {
    "index-template": _HERE / "index-template.json",
    "splunk-props": _HERE / "props.conf",
    "suricata-rules": _HERE / "botsieve.rules",
    "systemd-unit": _HERE.parent / "watching" / "botsieve.service",
    "zeek-scripts": _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT,
}
