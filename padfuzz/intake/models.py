"""Reading a model file, binary or text."""

from __future__ import annotations

import re
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from padfuzz.errors import InputError
from padfuzz.intake import files, limits, tensors

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext", ".txt")
_PROTOBUF_TEXT = "protobuf text. Convert it with onnx.save(onnx.load(FILE, 'textproto'), 'model.onnx')"
_UNREAD = {
    (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"): "a tar archive. Unpack it and give the folder",
    (".gz",): "compressed with gzip. Unpack it first",
    (".bz2", ".xz", ".zst", ".7z", ".rar"): "compressed, and not as a zip. Unpack it first",
    (".textproto", ".pbtxt", ".prototxt", ".txtpb"): _PROTOBUF_TEXT,
}
"""By their endings, the formats that are not read."""


def _refuse_other_formats(path: Path) -> None:
    """Names the format of a file that could not be read, where its ending or its first bytes tell it."""
    with path.open("rb") as file:
        head = file.read(512)
    named = (what for endings, what in _UNREAD.items() if path.name.lower().endswith(endings))
    if re.search(rb"<(!doctype html|html)", head, re.IGNORECASE):
        raise InputError(f"{path} is an HTML page, not a model. Download the raw file that the page shows.")
    if what := next(named, None):
        raise InputError(f"{path} is {what}.")
    # A binary model begins with the tag of its IR version, which is a control character.
    if path.suffix.lower() in TEXT_SUFFIXES and head.startswith(b"\x08"):
        raise InputError(f"{path} is a binary model, not ONNX text. Rename it to end in .onnx.")


def read_model(path: Path) -> onnx.ModelProto:
    """Reads a model and its external data. It is not yet checked."""
    try:
        model = _read(path)
    except InputError:
        if path.is_file():
            _refuse_other_formats(path)
        raise
    tensors.load_external(tensors.stored(model), path)
    return model


def _read(path: Path) -> onnx.ModelProto:
    is_text = path.suffix.lower() in TEXT_SUFFIXES
    try:
        model = _parse(path) if is_text else onnx.ModelProto.FromString(files.read_bytes(path))
    except DecodeError as error:
        raise InputError(
            f"{path} is truncated, damaged or not a binary ONNX model, or its subgraphs nest far past the "
            f"limit of {limits.SUBGRAPH_DEPTH}. ONNX text needs the extension .onnxtxt."
        ) from error
    # These fields come last in a file, so a cut between two fields parses but lacks them.
    if not model.HasField("graph"):
        raise InputError(f"{path} has no graph: it is truncated or not an ONNX model.")
    if not model.opset_import and model.ir_version not in (1, 2):
        cause = (
            'Begin it with a line like <ir_version: 8, opset_import: ["" : 18]>'
            if is_text
            else "It may be truncated"
        )
        raise InputError(f"{path} names no opset. {cause}.")
    return model


def _parse(path: Path) -> onnx.ModelProto:
    """Reads a model in ONNX's text syntax."""
    try:
        return onnx.parser.parse_model(files.read_text(path))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, OverflowError) as error:
        # The parser reports in bytes, and lets C++ exceptions through for numbers that it cannot convert.
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        brief = " ".join(line[:160] for line in detail.splitlines()[:6])
        raise InputError(f"{path} is truncated or not valid ONNX text: {brief}") from error
