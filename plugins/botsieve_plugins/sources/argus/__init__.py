"""The argus source. It takes no file yet."""

from botsieve import Source, Wanted


class Argus(Source):
    def begin(self, head: bytes, wanted: Wanted) -> None:
        raise NotImplementedError
