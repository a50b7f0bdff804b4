"""librdkafka's mock Kafka cluster, and a stand-in for a broker's TLS and SASL in front of it."""

import socket
import struct
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

from confluent_kafka import Consumer, Producer, TopicPartition

from receivers import tcp_server

PARTITIONS = 4
_API_VERSIONS, _SASL_HANDSHAKE, _SASL_AUTHENTICATE = 18, 17, 36


class Broker:
    """It makes a topic when one is first written to, and keeps 5 MB of each partition."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self.producer.list_topics(timeout=60).brokers.values()
        self.port, self.address = broker.port, f"{broker.host}:{broker.port}"
        self._times = count(1_700_000_000_000)

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def send(self, topic, messages, partition=lambda number: 0):
        for number, message in enumerate(messages):
            place = {"partition": partition(number), "timestamp": next(self._times)}
            self.producer.produce(topic, message, **place)
        assert not self.producer.flush(60)

    def consumer(self, group="test"):
        options = {"bootstrap.servers": self.address, "enable.partition.eof": True}
        return closing(Consumer(options | {"group.id": group, "enable.auto.commit": False}))

    def messages(self, topic):
        with self.consumer() as consumer:
            consumer.assign([TopicPartition(topic, number, 0) for number in range(PARTITIONS)])
            found, ends = [], 0
            while ends < PARTITIONS:
                message = consumer.poll(60)
                ends += bool(message.error())
                found += [] if message.error() else [message]
        return found


def _frame(file):
    if len(size := file.read(4)) < 4:
        raise ConnectionError
    return file.read(int.from_bytes(size))


def _offering_sasl(answer):
    """An ApiVersions answer of version 0, with two more entries."""
    error, entries = struct.unpack_from(">hi", answer, 4)
    more = struct.pack(">6h", _SASL_HANDSHAKE, 0, 1, _SASL_AUTHENTICATE, 0, 0)
    return answer if error else answer[:6] + struct.pack(">i", entries + 2) + more + answer[10:]


@contextmanager
def gateway(broker, tls=None, login=None):
    """Passes requests on while `is_up`, and has the broker name it as its address."""
    front = SimpleNamespace(is_up=True)

    def sasl(key, request):
        if key == _SASL_HANDSHAKE:
            return struct.pack(">hih5s", 0, 1, 5, b"PLAIN"), False
        passed = request.endswith("\0{}\0{}".format(*login).encode())
        return struct.pack(">hhi", 0 if passed else 58, -1, 0), passed

    def handle(link):
        passed = not login
        with socket.create_connection(("127.0.0.1", broker.port)) as back:
            requests, answers = link.makefile("rb"), back.makefile("rb")
            while (request := _frame(requests)) and front.is_up:
                if (key := int.from_bytes(request[:2])) in (_SASL_HANDSHAKE, _SASL_AUTHENTICATE):
                    answer, passed = sasl(key, request)
                    answer = request[4:8] + answer
                elif passed or key == _API_VERSIONS:
                    back.sendall(len(request).to_bytes(4) + request)
                    answer = _frame(answers).replace(*ports)
                    answer = _offering_sasl(answer) if key == _API_VERSIONS else answer
                else:
                    return
                link.sendall(len(answer).to_bytes(4) + answer)

    with tcp_server(handle, tls) as front.address:
        own = int(front.address.partition(":")[2])
        ports = [b"127.0.0.1" + port.to_bytes(4) for port in (broker.port, own)]
        yield front


@contextmanager
def refusing_address():
    """A port of ours on loopback that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
