"""The built-in sinks."""

from botsieve import Component

COMPONENTS = [
    Component("sink", name, f"botsieve_plugins.{target}", summary)
    for name, target, summary in [
        ("file", "sinks.file:File", "Appends one event a line"),
        ("opensearch", "sinks.bulk:OpenSearch", "Stores events in an OpenSearch index"),
        ("elasticsearch", "sinks.bulk:Elasticsearch", "Stores events in an Elasticsearch index"),
        ("syslog", "sinks.syslog:Syslog", "Sends RFC 5424 messages over UDP, TCP or TLS"),
        ("splunk", "sinks.splunk:Splunk", "Sends events to Splunk's HTTP Event Collector"),
        ("webhook", "sinks.webhook:Webhook", "Posts events to a URL"),
        ("zeek-intel", "feeds.intel:ZeekIntel", "Keeps a Zeek Intel file of control servers"),
        ("suricata-dataset", "feeds.dataset:SuricataDataset", "Keeps a dataset of control servers"),
    ]
]
