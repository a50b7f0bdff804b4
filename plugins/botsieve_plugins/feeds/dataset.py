"""Control servers as a Suricata dataset of type `ip`."""

from collections.abc import Mapping

from botsieve_plugins.feeds.feed import Feed


class SuricataDataset(Feed):
    def content(self, addresses: Mapping[str, str], before: str, now: float) -> str:
        return "".join(f"{address}\n" for address in addresses)
