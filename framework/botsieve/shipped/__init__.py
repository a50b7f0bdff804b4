"""Files that botsieve ships for other programs, and for plugins to start from."""

from pathlib import Path

_HERE = Path(__file__).parent


def _included(in_wheel: str, in_checkout: str) -> Path:
    """A folder that lies outside the package until the wheel is built."""
    beside = _HERE.parents[2]
    return beside / in_checkout if (beside / "framework").is_dir() else _HERE.parent / in_wheel


FILES = {
    "example-plugin": _included("kit/example", "examples/plugin"),
    "index-template": _HERE / "index-template.json",
    "splunk-props": _HERE / "props.conf",
    "suricata-rules": _HERE / "botsieve.rules",
    "systemd-unit": _HERE.parent / "watching" / "botsieve.service",
    "zeek-scripts": _included("zeek_scripts", "zeek_scripts"),
}
