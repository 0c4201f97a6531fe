"""Stores and compares embeddings."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import islice
from typing import Any

from hintloop.extras import require
from hintloop.tools.optional.code_index.models import ModelFailure

_STORED = "<f2"  # half the size, and ample for an order
_AT_ONCE = 4096


def packed(embeddings: Any, count: int) -> list[bytes]:
    """A model's answer for `count` texts, as vectors of length one."""
    numpy = require("numpy", "search", "CodeSearch")
    try:
        rows = numpy.array(embeddings, "float64")
    except (TypeError, ValueError):
        rows = numpy.empty(0)
    if rows.ndim != 2 or len(rows) != count or not rows.size or not numpy.isfinite(rows).all():
        raise ModelFailure("its answer was not one vector for each text")
    rows /= numpy.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    return [row.tobytes() for row in rows.astype(_STORED)]


def nearest(question: bytes, stored: Iterator[tuple[int, bytes]], most: int) -> list[int]:
    """The chunks with the greatest cosine. Every vector is compared, a block at a time."""
    numpy = require("numpy", "search", "CodeSearch")
    target = numpy.frombuffer(question, _STORED).astype("float32")
    best: list[tuple[float, int]] = []
    while block := list(islice(stored, _AT_ONCE)):
        numbers, vectors = zip(*block, strict=True)
        rows = numpy.frombuffer(b"".join(vectors), _STORED).reshape(len(block), -1)
        scores = (rows.astype("float32") * target).sum(axis=1).tolist()
        best = nlargest(most, [*best, *zip(scores, numbers, strict=True)])
    return [number for _, number in best]
