"""The built-in sources."""

from botsieve import Component

COMPONENTS = [
    Component("source", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("zeek", "zeek:Zeek", "Zeek conn logs, TSV or JSON"),
        ("suricata", "suricata:Suricata", "Suricata EVE flow and netflow records"),
        ("argus", "argus:Argus", "Argus records: ra output, binetflow and binary files"),
        ("netflow", "netflow:Netflow", "NetFlow and IPFIX: nfdump output and nfcapd files"),
        ("pcap", "pcap:Pcap", "Packet captures, pcap or pcapng"),
        ("table", "table:Table", "CSV and Parquet datasets, and exported flows"),
    ]
]
