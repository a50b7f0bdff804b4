"""The netflow source. It takes no file yet."""

from botsieve import Source, Wanted


class Netflow(Source):
    def begin(self, head: bytes, wanted: Wanted) -> None:
        raise NotImplementedError
