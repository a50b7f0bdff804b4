"""Stores a nested value as a zip of JSON and raw arrays. Reading one runs nothing from it."""

import json
import math
import zipfile
import zlib
from typing import IO, Any

import numpy as np
import pyarrow as pa

from botsieve import estimators

MAX_BYTES = 1 << 30
"""Of all members together, unpacked."""
MAX_MANIFEST_BYTES = 32 << 20
MANIFEST = "manifest.json"
_TAG = "$"


class UnreadableError(ValueError):
    """Not an archive that `write_archive` made."""


def encode(value: Any, blobs: list[Any]) -> Any:
    """`value` as JSON, with its arrays appended to `blobs`. Raises TypeError if it cannot be."""

    def blob(data: Any) -> int:
        blobs.append(data)
        return len(blobs) - 1

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return {_TAG: "objects", "items": encode(value.tolist(), blobs)}
        return {
            _TAG: "array" if isinstance(value, np.ndarray) else "scalar",
            "dtype": np.lib.format.dtype_to_descr(value.dtype),
            "shape": value.shape,
            "member": blob(np.ravel(value).view(np.uint8).data if value.nbytes else b""),
        }
    if isinstance(value, float) and not math.isfinite(value):
        return {_TAG: "float", "text": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, blobs) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "items": encode(list(value), blobs)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: encode(item, blobs) for key, item in value.items()}
        return {_TAG: "pairs", "items": encode([list(pair) for pair in value.items()], blobs)}
    if isinstance(value, np.dtype):
        return {_TAG: "dtype", "text": value.str}
    if isinstance(value, pa.RecordBatch):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema) as writer:
            writer.write_batch(value)
        return {_TAG: "batch", "member": blob(sink.getvalue().to_pybytes())}
    name, state = estimators.take_apart(value)
    return {_TAG: "estimator", "class": name, "state": encode(state, blobs)}


def _descr(stored: Any) -> Any:
    if isinstance(stored, str):
        return stored
    return [(name, _descr(kind), *map(tuple, shape)) for name, kind, *shape in stored]


def _decode(value: Any, blobs: list[bytes]) -> Any:
    if isinstance(value, list):
        return [_decode(item, blobs) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get(_TAG):
        case None:
            return {key: _decode(item, blobs) for key, item in value.items()}
        case "array" | "scalar" as tag:
            dtype = np.lib.format.descr_to_dtype(_descr(value["dtype"]))
            array = np.frombuffer(bytearray(blobs[value["member"]]), dtype).reshape(value["shape"])
            return array if tag == "array" else array[()]
        case "objects":
            return np.array(_decode(value["items"], blobs), object)
        case "float":
            return float(value["text"])
        case "tuple":
            return tuple(_decode(value["items"], blobs))
        case "pairs":
            return dict(_decode(value["items"], blobs))
        case "dtype":
            return np.dtype(value["text"])
        case "batch":
            batch = pa.ipc.open_stream(blobs[value["member"]]).read_next_batch()
            batch.validate(full=True)
            return batch
        case "estimator":
            return estimators.put_together(value["class"], _decode(value["state"], blobs))
    raise ValueError(f"unknown kind of value {value[_TAG]!r}")


def write_archive(file: IO[bytes], document: dict[str, Any], compress: bool = True) -> None:
    """The same document always gives the same bytes."""
    blobs: list[Any] = []
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    manifest = json.dumps(encode(document, blobs), indent=1).encode()
    members = {MANIFEST: manifest} | {f"arrays/{n}": data for n, data in enumerate(blobs)}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)


def read_archive(
    file: IO[bytes], kind: str, version: int, max_bytes: int | None = None
) -> dict[str, Any]:
    """Read a document whose `format` is `kind`, and whose `format_version` is up to `version`."""
    max_bytes = max_bytes or MAX_BYTES
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise UnreadableError(f"it unpacks to more than {max_bytes >> 20:,} MiB")
            manifest = json.loads(_member(archive, MANIFEST, MAX_MANIFEST_BYTES))
            if manifest.get("format") != kind:
                raise UnreadableError(f"it is not a {kind}")
            if (found := manifest["format_version"]) > version:
                raise UnreadableError(
                    f"it has format version {found}, which is newer than this botsieve reads "
                    f"({version}); upgrade botsieve"
                )
            count = sum(
                name.startswith("arrays/") and name != "arrays/" for name in archive.NameToInfo
            )
            blobs = [_member(archive, f"arrays/{n}", max_bytes) for n in range(count)]
        document: dict[str, Any] = _decode(manifest, blobs)
    except UnreadableError:
        raise
    except (
        ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError,
        StopIteration, TypeError, ValueError, zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise UnreadableError(f"it is damaged, or not a {kind} ({error!s:.200})") from None
    return document


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    info = archive.getinfo(name)
    if info.file_size > limit:
        raise UnreadableError(f"its {name} is larger than {limit >> 20:,} MiB")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unusual compression")  # zipfile does not bound what those unpack to.
    with archive.open(info) as member:
        return member.read(info.file_size + 1)
