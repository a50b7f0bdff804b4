"""The built-in sinks."""

from botsieve import Component

COMPONENTS = [
    Component("sink", name, f"{__name__}.{target}", summary)
    for name, target, summary in [
        ("file", "file:File", "Appends one event a line"),
        ("opensearch", "bulk:OpenSearch", "Stores events in an OpenSearch index"),
        ("elasticsearch", "bulk:Elasticsearch", "Stores events in an Elasticsearch index"),
        ("syslog", "syslog:Syslog", "Sends RFC 5424 messages over UDP, TCP or TLS"),
        ("splunk", "splunk:Splunk", "Sends events to Splunk's HTTP Event Collector"),
        ("webhook", "webhook:Webhook", "Posts events to a URL"),
    ]
]
