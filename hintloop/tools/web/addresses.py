"""Which URLs are well formed, and which addresses are on the public internet."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from hintloop.errors import ToolError
from hintloop.runtime import in_thread
from hintloop.text import one_line

_NO_SCHEME = re.compile(r"[\w.-]+(:\d+)?([/?#].*)?")
_THIS_MACHINE = re.compile(r"(localhost|127\.0\.0\.1)([:/]|$)")
_HOST = re.compile(rb"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F.]*:[0-9a-fA-F:.]+")
_PRIVATE_NAME = re.compile(r"[^.]+|.+\.(localhost|local|internal|lan|test|home\.arpa)")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons call the first global. The second is Azure's service for its own machines.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """The one spelling of a URL that is both judged and requested."""
    text = text.strip()
    if base is None and _NO_SCHEME.fullmatch(text):
        text = f"http://{text}" if _THIS_MACHINE.match(text) else f"https://{text}"
    try:
        url = (base.join(text) if base else httpx2.URL(text)).copy_with(fragment=None)
        well_formed = _HOST.fullmatch(url.raw_host) and url.host and url.port != 0
    except (httpx2.InvalidURL, ValueError):
        well_formed = None
    if not well_formed or url.scheme not in ("http", "https") or (url.port or 0) > 65535:
        raise ToolError(f"{one_line(text, 200)!r} is not an http:// or https:// URL.")
    if url.userinfo:  # also how a URL is made to look as if it were on another host
        raise ToolError("A URL with a user name or password is not fetched. Leave them out.")
    return url


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner is None:
            return ip in _GLOBAL_UNICAST and ip.is_global
        ip = inner
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _ALSO_PRIVATE)


def is_private_name(host: str) -> bool:
    """Whether nobody on the internet can own this name."""
    return bool(_PRIVATE_NAME.fullmatch(host.removesuffix(".")))


async def resolve(url: httpx2.URL) -> list[str]:
    try:
        found = await in_thread(socket.getaddrinfo, url.raw_host, None, 0, socket.SOCK_STREAM)
    except OSError:
        raise ToolError(f"Cannot find the host {url.host}. Check the URL.") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))
