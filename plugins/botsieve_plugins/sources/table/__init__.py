"""The table source. It takes no file yet."""

from botsieve import Source, Wanted


class Table(Source):
    def begin(self, head: bytes, wanted: Wanted) -> None:
        raise NotImplementedError
