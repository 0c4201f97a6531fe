"""Turns code and questions into the same plain words."""

import re

_NAME = re.compile(r"\w+")
_JOINT = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def words(text: str) -> list[str]:
    """`parseHTTPDate(raw_text)` gives parse, http, date, raw and text."""
    return _JOINT.sub(" ", " ".join(_NAME.findall(text))).lower().split()


def keywords(text: str) -> list[str]:
    """The words, and then each compound name whole, so that an exact name counts for more."""
    compounds = (name for name in _NAME.findall(text) if _JOINT.search(name.strip("_")))
    return words(text) + [name.replace("_", "").lower() for name in compounds]
