"""Components of each kind that stand in for other people's plugins."""

import numpy as np
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from botsieve import Component, Evidence, Feature, FeatureSet, Parsed, Source, hookimpl
from botsieve.arrays import coded_array, numbers, to_arrow
from botsieve.schema import ADDRESS, DICTIONARIES, TIME, flow_batch

DELIVERED = []


class Port:
    """Needs no training."""

    columns = ("service_port", "sent_bytes")

    def __init__(self, port: int = 8080, sentence: str = "sending {size:.0f} bytes"):
        self.port, self.sentence = port, sentence

    def predict_proba(self, X):
        hit = (X[:, 0] == self.port) * 1.0
        return np.column_stack([1 - hit, hit])

    def evidence(self, X, flows):
        assert numbers(flows["dst_port"]).tolist() == [self.port] * len(X)
        return [Evidence("port", np.ones(len(X)), self.sentence, {"size": X[:, 1]})]


class Wrapped:
    def __init__(self, kind: str = "forest"):
        self.kind = kind

    def fit(self, X, y):
        self.rows_ = len(X)
        self.model_ = {
            "forest": RandomForestClassifier(5, random_state=0),
            "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
            "bayes": GaussianNB(),
            "neighbours": KNeighborsClassifier(),
        }[self.kind].fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


class Forgetful:
    def __init__(self):
        self._guess = lambda: 0.0

    def fit(self, X, y):
        self._guess = lambda: 0.7
        return self

    def predict_proba(self, X):
        return np.tile([1 - self._guess(), self._guess()], (len(X), 1))


class Crashing:
    def predict_proba(self, X):
        raise ZeroDivisionError("oops")


class Doubler:
    def fit_resample(self, X, y):
        return np.vstack([X, X]), np.concatenate([y, y])


class Vlan(FeatureSet):
    needs = ("vlan",)
    features = (Feature("vlan_number", "id"),)

    def transform(self, flows):
        return np.array(flows["vlan"].cast(pa.float32()))[:, None]


class Knocks(Source):
    """Lines of `knock SECONDS PORT`, all between the same two hosts."""

    def recognise(self, head, name):
        return "text" if head.startswith(b"knock ") else None

    def begin(self, head, wanted):
        self.wanted = wanted

    def parse(self, block):
        rows = np.array([line.split()[1:] for line in bytes(block).splitlines()], np.int64)
        prefix, count = bytes(10) + b"\xff\xff", len(rows)
        columns = {
            "start": to_arrow(rows[:, 0] * 10**6, TIME),
            "dst_port": to_arrow(rows[:, 1]),
            "proto": coded_array(np.full(count, 6), DICTIONARIES["proto"]),
            "src_ip": pa.array([prefix + bytes([10, 0, 0, 1])] * count, ADDRESS),
            "dst_ip": pa.array([prefix + bytes([192, 0, 2, 1])] * count, ADDRESS),
        }
        return Parsed([flow_batch(columns, self.wanted.names, count)])


class Memory:
    def write(self, events):
        DELIVERED.extend(events)


@hookimpl
def botsieve_components():
    kinds = {
        "source": [Knocks],
        "features": [Vlan],
        "sampler": [Doubler],
        "detector": [Port, Wrapped, Forgetful, Crashing],
        "sink": [Memory],
    }
    return [
        Component("reducer", "impute", "sklearn.impute:SimpleImputer", "A library's own class"),
        *(
            Component(kind, cls.__name__.lower(), f"toys:{cls.__name__}", "A toy")
            for kind, classes in kinds.items()
            for cls in classes
        ),
    ]
