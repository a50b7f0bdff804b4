"""A whole plugin in one file: a detector that needs no training."""

import numpy as np

from botsieve import Component, hookimpl


class IRC:
    """Flags the calls that a local host makes to IRC's ports outside."""

    columns = ("service_port", "is_outbound")

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        port, is_outbound = X.T
        score = 0.9 * (np.isin(port, (6667, 6697)) & (is_outbound == 1))
        return np.column_stack([1 - score, score])


@hookimpl
def botsieve_components() -> list[Component]:
    return [Component("detector", "irc", f"{__name__}:IRC", "Calls to IRC's ports")]
