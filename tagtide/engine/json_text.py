"""Writing JSON in kernels, in a fraction of the time that making objects to encode would take."""

from collections.abc import Iterable

import msgspec
import numpy as np

from tagtide.arrays.kernels import Array, copy_memory, inlined, kernel
from tagtide.arrays.ragged import Ragged, rows_of_bytes

SIGNIFICANT_DIGITS = 7
LONGEST_ESCAPE, LONGEST_NUMBER = 6, 44  # Bytes.
_MINUS, _POINT, _ZERO, _QUOTE = b'-.0"'  # `ord` in a kernel would compile Numba's strings.
_POWERS_OF_TEN = 10.0 ** np.arange(64)
# By byte: what stands for it in a string, padded with zeros. All zero if it stands for itself.
_ESCAPES = np.zeros((256, LONGEST_ESCAPE + 1), np.uint8)
for _byte in range(128):
    if len(_escape := msgspec.json.encode(chr(_byte))[1:-1]) > 1:
        _ESCAPES[_byte, : len(_escape)] = list(_escape)


def phrases(texts: Iterable[str]) -> Ragged:
    return rows_of_bytes([text.encode() for text in texts])


def rounded(scores: Array, digits: int = SIGNIFICANT_DIGITS) -> Array:
    """
    >>> rounded(np.array([0.0, 2 / 3, 2 / 30_000]), 3).tolist()
    [0.0, 0.667, 6.67e-05]
    """
    result = np.array(scores, np.float64, order="C")
    _round(result.reshape(-1), digits, False)
    return result


def as_written(scores: Array) -> Array:
    """What a reader gets back from `write_number`, which rounds halves up. `scores` is overwritten."""
    _round(scores, SIGNIFICANT_DIGITS, True)
    return scores


@inlined
def write_phrase(out: Array, at: int, book: Ragged, phrase: int) -> int:
    """Like the others here, it returns where the next text goes."""
    copy_memory(out, at, book.data, book.start[phrase], book.size[phrase])
    return int(at + book.size[phrase])


@kernel
def write_string(out: Array, at: int, text: Array) -> int:
    out[at], at = _QUOTE, at + 1
    for byte in text:
        out[at], length = byte, 0
        while _ESCAPES[byte, length]:
            out[at + length] = _ESCAPES[byte, length]
            length += 1
        at += max(1, length)
    out[at] = _QUOTE
    return at + 1


@kernel
def write_number(out: Array, at: int, number: float) -> int:
    """Write a number in plain decimals, to its significant digits."""
    if number < 0:
        out[at], at, number = _MINUS, at + 1, -number
    decimals = _decimals(number, SIGNIFICANT_DIGITS)
    digits = int(number * _POWERS_OF_TEN[decimals] + 0.5)
    while decimals > 1 and digits % 10 == 0:
        digits, decimals = digits // 10, decimals - 1
    size = decimals + 2
    while digits >= _POWERS_OF_TEN[size - 1]:
        size += 1
    for index in range(size - 1, -1, -1):
        if index == size - 1 - decimals:
            out[at + index] = _POINT
        else:
            out[at + index], digits = _ZERO + digits % 10, digits // 10
    return at + size


@kernel
def _round(numbers: Array, digits: int, half_up: bool) -> None:
    for index in range(len(numbers)):
        scale = _POWERS_OF_TEN[_decimals(abs(numbers[index]), digits)]
        scaled = numbers[index] * scale
        numbers[index] = (np.trunc(scaled + np.copysign(0.5, scaled)) if half_up else np.rint(scaled)) / scale


@kernel
def _decimals(number: float, digits: int) -> int:
    """How many decimals show that many significant digits: at least 1, at most 40."""
    decimals, least = 1, _POWERS_OF_TEN[digits - 2]
    while 0 < number < least and decimals < 40:
        decimals, number = decimals + 1, number * 10
    return decimals
