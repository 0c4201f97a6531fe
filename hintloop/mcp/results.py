"""Turns what a server returns into a `ToolResult`."""

import json
from base64 import b64decode

from mcp import types

from hintloop.errors import HintloopError
from hintloop.messages import ImageBlock, Json
from hintloop.tools.files.images import prepare
from hintloop.tools.result import ToolResult

MAX_IMAGES = 10


def convert(result: types.CallToolResult) -> ToolResult:
    images: list[ImageBlock] = []
    parts = [_part(block, images) for block in result.content]
    structured = result.structured_content
    if structured is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(parts)
    if result.is_error:
        return ToolResult(False, {}, text or "The tool failed, and gave no reason.", "", images)
    data: Json = {"content": text} | ({} if structured is None else {"structured": structured})
    return ToolResult(True, data, text=text, images=images)


def _part(block: types.ContentBlock, images: list[ImageBlock]) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.data, images)
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if (blob.mime_type or "").startswith("image/"):
                return _image(blob.blob, images)
            return f"[Resource {blob.uri} is binary, and was left out.]"
    return f"[Content of type {block.type} was left out.]"


def _image(data: str, images: list[ImageBlock]) -> str:
    if len(images) == MAX_IMAGES:
        return f"[An image was left out: a result can have {MAX_IMAGES}.]"
    try:
        images.append(prepare(b64decode(data), "It").block)
    except (HintloopError, ValueError) as error:
        return f"[An image was left out. {error}]"
    return f"[Image {len(images)}]"
