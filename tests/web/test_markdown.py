from threading import Event

import pytest

from hintloop import ToolError
from hintloop.tools.web.markdown import to_markdown


def convert(html):
    return to_markdown(html.encode(), "utf-8", "https://docs.test/a/page", Event())[1]


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<nav>Menu</nav><script>x()</script><style>p{}</style><h2>Use</h2>", "## Use"),
        ("<p>Call __init__ with *args &amp; a &lt; b", "Call __init__ with *args & a < b"),
        ('<pre><code class="language-py">if a:\n    b</code></pre>', "```py\nif a:\n    b\n```"),
        ('<a href="../b">B</a> <a href="#top">Top</a>', "[B](https://docs.test/b) Top"),
        ('<base href="/v2/"><a href="b">B</a>', "[B](https://docs.test/v2/b)"),
        ('<a href="http://[">Broken</a>', "Broken"),
        ('<img alt="Plot" src="data:image/png;base64,AAAA">', "![Plot]()"),
        ("<ul><li>One<li>Two</ul>", "- One\n- Two"),
        ("<ol start=9><li>A<ol start=²><li>a<li>b</ol><li>B</ol>", "9. A\n   1. a\n   2. b\n10. B"),
        ("<table><tr><td>a<td>b<tr><td>1<td>2</table>", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        ('<?xml version="1.0"?><html><body><p>XHTML</p></body></html>', "XHTML"),
        ("<title>T</title><main>No body tag</main>", "No body tag"),
        ("<div>" * 3000 + "Deep", "Deep"),
    ],
    ids=range(13),
)
@pytest.mark.filterwarnings("error")
def test_conversion(html, markdown):
    assert convert(html) == markdown


def test_abandoned_work_ends():
    abandoned = Event()
    abandoned.set()
    with pytest.raises(ToolError, match="Cancelled"):
        to_markdown(b"<p>Text", None, "https://docs.test/", abandoned)
