"""The text of a PDF, a page at a time."""

import logging
from collections.abc import Iterator
from io import BytesIO

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError

from hintloop.errors import ToolError
from hintloop.runtime import current_token

# pypdf logs each fault that it works around, which would otherwise land on the user's screen.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def pdf_lines(data: bytes, name: str) -> Iterator[str]:
    token = current_token.get()
    try:
        pages = PdfReader(BytesIO(data)).pages
        for number, page in enumerate(pages, 1):
            if token and token.cancelled:
                raise ToolError("Cancelled.")
            yield f"--- page {number} of {len(pages)} ---"
            yield from page.extract_text().strip().splitlines() or ["(no text; it may be a scan)"]
    except ToolError:
        raise
    except FileNotDecryptedError:
        raise ToolError(f"{name} needs a password. Ask for a copy without one.") from None
    except DependencyError as error:
        raise ToolError(f"{name} needs a package that is not installed: {error}") from None
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise ToolError(f"{name} is damaged, or is not a PDF: {error}") from None
