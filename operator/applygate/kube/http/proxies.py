"""Choose the proxy for a server by the same rules as kubectl, which are those of Go's net/http."""

import contextlib
import ipaddress
import os
from urllib.parse import urlsplit

from applygate.kube.errors import ConfigError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def choose(server: str, proxy_url: str = "") -> str | None:
    """Return the URL of the proxy for a server, or None to connect directly.

    A kubeconfig's `proxy_url` always applies. A proxy from the environment is not used for loopback, or for
    hosts that $NO_PROXY lists.
    """
    if proxy_url:
        return _checked(proxy_url, "proxy-url")
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    if not (proxy := _variable(variable)):
        return None
    host = url.hostname or ""
    port = url.port or _PORTS[url.scheme]
    address = _address(host)
    # Go recognises `localhost` only in lower case.
    if (address and address.is_loopback) or (host == "localhost" and host in url.netloc):
        return None
    if any(_excludes(each.strip(), host, port) for each in _variable("NO_PROXY").lower().split(",")):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", f"${variable}")


def address_of(proxy: str) -> tuple[str, int]:
    """Return a proxy's host and port. Unlike its URL, they hold no password."""
    url = urlsplit(proxy)
    return url.hostname or "", url.port or _PORTS[url.scheme]


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower()) or ""


def _checked(proxy: str, source: str) -> str:
    with contextlib.suppress(ValueError):
        if urlsplit(proxy).scheme in _PORTS and address_of(proxy)[0]:
            return proxy
    raise ConfigError(f"{source} is not an http, https or socks5 URL")  # not quoted: it may hold a password


def _address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _excludes(entry: str, host: str, port: int) -> bool:
    """Return whether one entry of $NO_PROXY matches a host: `*`, a CIDR, an address or a domain."""
    address = _address(host)
    if entry == "*":
        return True
    try:
        if "/" in entry:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        if alone := _address(entry):  # IPv6 has colons, and needs brackets only before a port
            return alone == address
        parts = urlsplit(f"//{entry}")
        if not parts.hostname or parts.port not in (None, port):
            return False
    except ValueError:
        return False
    if address:
        return _address(parts.hostname) == address
    # A domain with a leading dot matches only its subdomains.
    domain = parts.hostname[1:] if parts.hostname.startswith("*.") else parts.hostname
    return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{domain}")
