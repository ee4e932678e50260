"""MLIR's spelling of strings, symbols, numbers and attributes."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

# A tuple is a dense array of integers, and True a unit. None or False leaves the attribute out.
Attribute = int | float | str | list[str] | tuple[int, ...] | NDArray[np.float32] | None


def string(text: str) -> str:
    def escape(byte: int) -> str:
        is_plain = 0x20 <= byte < 0x7F and byte not in b'"\\'
        return chr(byte) if is_plain else f"\\{byte:02X}"

    return '"' + "".join(map(escape, text.encode())) + '"'


def symbol(name: str) -> str:
    return "@" + (name if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else string(name))


def attributes(values: Mapping[str, Attribute]) -> str:
    """The dictionary with a space before it, or nothing if it is empty."""
    entries = [
        key if value is True else f"{key} = {_attribute(value)}"
        for key, value in values.items()
        if value is not None and value is not False
    ]
    return " {" + ", ".join(entries) + "}" if entries else ""


def dense(values: NDArray[np.float32]) -> str:
    """An elements attribute that parses back to the same bits."""
    if values.ndim > 0:
        return f'dense<"0x{values.astype("<f4").tobytes().hex().upper()}">'
    return f"dense<{_exactly(values[()])}>"


def _exactly(value: NDArray[np.float32]) -> str:
    decimal = _decimal(value)
    # MLIR reads a decimal as a double first, so it can round twice.
    if np.isfinite(value) and np.float32(float(decimal)) == value:
        return decimal
    return f"0x{int(value.view(np.uint32)):08X}"


def _attribute(value: Attribute) -> str:
    match value:
        case str():
            return string(value)
        case float():
            return _decimal(value)
        case list():
            return "[" + ", ".join(map(string, value)) + "]"
        case tuple():
            return f"array<i64: {', '.join(map(str, value))}>" if value else "array<i64>"
        case np.ndarray():
            return f"array<f32: {', '.join(map(_exactly, value))}>"
    return f"{value} : i64"


def _decimal(value: float | NDArray[np.float32]) -> str:
    """The shortest digits that tell `value` apart, with the point that MLIR requires."""
    mantissa, marker, exponent = str(value).partition("e")
    return mantissa + ("" if "." in mantissa else ".0") + marker + exponent
