"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from markdown_it import MarkdownIt


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def render(texts: list[str]) -> list[str]:
    """Raw HTML stays text, and an image becomes a link to it."""
    parser = _Markdown("js-default").disable("image")
    return [parser.render(text) for text in texts]
