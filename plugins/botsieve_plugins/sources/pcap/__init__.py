"""The pcap source. It takes no file yet."""

from botsieve import Source, Wanted


class Pcap(Source):
    def begin(self, head: bytes, wanted: Wanted) -> None:
        raise NotImplementedError
