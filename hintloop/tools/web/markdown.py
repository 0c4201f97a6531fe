"""Turns an HTML page into the Markdown that a model should read."""

import re
from collections import Counter
from contextlib import suppress
from textwrap import indent
from threading import Event
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from hintloop.errors import ToolError

_NOT_CONTENT = frozenset({"title", "script", "style", "template", "svg", "iframe", "nav"})
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight)-([\w+#]+)")


class _Converter(MarkdownConverter):
    def __init__(self, base: str, abandoned: Event) -> None:
        # No escapes: a model would copy them into code.
        super().__init__(
            heading_style="atx",
            bullets="-",
            escape_asterisks=False,
            escape_underscores=False,
            table_infer_header=True,
            code_language_callback=_language,
        )
        self._base, self._abandoned = base, abandoned
        self._items_seen: Counter[int] = Counter()  # by the id of each numbered list

    def process_tag(self, node: Tag, parent_tags: Any = None) -> str:
        if self._abandoned.is_set():
            raise ToolError("Cancelled before it finished.")
        if node.name in _NOT_CONTENT:
            return ""
        for name in {"href", "src"} & node.attrs.keys():
            node[name] = _absolute(self._base, str(node[name]))
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]

    def convert_li(self, item: Tag, text: str, parent_tags: Any) -> str:
        """markdownify counts an item's earlier siblings anew each time, which is quadratic."""
        if not item.parent or item.parent.name != "ol":
            return str(super().convert_li(item, text, parent_tags))  # type: ignore[misc]
        start = re.fullmatch("[0-9]{1,9}", str(item.parent.get("start")))
        bullet = f"{(int(start[0]) if start else 1) + self._items_seen[id(item.parent)]}. "
        self._items_seen[id(item.parent)] += 1
        return f"{bullet}{indent(text.strip(), ' ' * len(bullet)).lstrip()}\n"


def _absolute(base: str, link: str) -> str:
    """Blank for what cannot be fetched or is on this page, so that only its text is kept."""
    if not link.lstrip().startswith(("data:", "javascript:", "#")):
        with suppress(ValueError):
            return urljoin(base, link.strip())
    return ""


def _language(pre: Tag) -> str:
    classes = [name for tag in (pre, pre.code) if tag for name in tag.get_attribute_list("class")]
    return match[1] if (match := _LANGUAGE.search(" ".join(classes))) else ""


def to_markdown(html: bytes, charset: str | None, url: str, abandoned: Event) -> tuple[str, str]:
    """The title and the text. Setting `abandoned` ends the work early."""
    soup = BeautifulSoup(html, "lxml", from_encoding=charset)
    title = soup.head.title.get_text() if soup.head and soup.head.title else ""
    if base := soup.find("base", href=True):
        url = _absolute(url, str(base["href"])) or url
    try:
        return title, _Converter(url, abandoned).convert_soup(soup).strip()
    except RecursionError:  # hundreds of tags were left open
        return title, soup.get_text("\n", strip=True)
