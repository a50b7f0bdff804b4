"""One suspect of a revision, as an analyst reads it."""

import math
from functools import cached_property
from typing import Any

from botsieve.addresses import address_text
from botsieve.community import community_id
from botsieve.incidents.evidence import Kind
from botsieve.incidents.records import CONTROL, REFUTED, SUSPECT, WIDE
from botsieve.schema import PROTOCOLS, TCP, UDP
from botsieve.summary import counted
from botsieve.times import iso_time


class Finding:
    def __init__(self, record: Any, kinds: dict[int, Kind]) -> None:
        self._fields = fields = dict(zip(SUSPECT.names or (), record.item(), strict=True))
        self.kind = kinds[fields["kind"]]
        self.peak: float = fields["peak"]
        self.first: int = fields["first"]
        self.last: int = fields["last"]
        self.wide = bool(fields["traits"] & WIDE)
        named = fields["traits"] & CONTROL and fields["outside"]
        self.names_controller = bool(named and fields["refuted"] < REFUTED)
        self._port = fields["port"] if fields["port"] >= 0 else None
        self._proto = PROTOCOLS[fields["proto"]]
        values = fields["measurements"].tolist()
        self._measurements = dict(zip(self.kind.measurements, values, strict=False))

    @cached_property
    def _ip(self) -> str:
        return address_text(self._fields["peer"].tobytes())

    @property
    def _endpoint(self) -> str:
        if self._fields["proto"] not in (TCP, UDP) or self._port is None:
            return f"{self._ip} ({self._proto})"
        address = f"[{self._ip}]" if ":" in self._ip else self._ip
        return f"{address}:{self._port}/{self._proto}"

    @property
    def sentence(self) -> str:
        family = self.kind.family and f"the model takes them for {self.kind.family}"
        return "; ".join(filter(None, (self.kind.sentence.format_map(self._measurements), family)))

    def reason(self, sentences: list[str]) -> str:
        """What was counted, and then what each detector saw in it."""
        if self.wide:
            flagged = counted(self._fields["flagged"], "flagged connection")
            what = f"{flagged}, such as to {self._endpoint},"
        else:
            what = f"{counted(self._fields['flows'], 'connection')} to {self._endpoint}"
        said = "; ".join(dict.fromkeys(filter(None, sentences)))
        return f"{what} from {iso_time(self.first)} to {iso_time(self.last)}: {said or 'flagged'}"

    def peer(self) -> dict[str, Any]:
        flows = self._fields["flows"]
        return {"ip": self._ip, "port": self._port, "proto": self._proto, "flows": flows}

    def evidence(self) -> dict[str, Any]:
        return {
            name: float(f"{value:.6g}") if math.isfinite(value) else None
            for name, value in self._measurements.items()
        } | {
            "kind": self.kind.name,
            "model": self.kind.model,
            "detector": self.kind.detector,
            **({"family": self.kind.family} if self.kind.family else {}),
            "scope": "host" if self.wide else "channel",
            "peer": self._ip,
            "port": self._port,
            "weight": round(self.peak, 3),
            "strength": round(self._fields["strength"], 3),
            "flagged_flows": self._fields["flagged"],
        }

    def flows(self, host: bytes) -> list[dict[str, Any]]:
        fields, flows = self._fields, []
        for start, src_port, length, text in fields["samples"][: fields["sampled"]].tolist():
            ends = host, src_port, fields["peer"].tobytes(), fields["port"]
            flows.append(
                {
                    "flow_id": text[:length].tobytes().decode() or None,
                    "community_id": community_id(fields["proto"], *ends),
                    "start": iso_time(start),
                    "proto": self._proto,
                    "src_port": src_port if src_port >= 0 else None,
                    "dst_ip": self._ip,
                    "dst_port": self._port,
                }
            )
        return flows
