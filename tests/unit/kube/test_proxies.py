"""Which proxy a server is reached through. Nothing here connects."""

import os

import pytest

from applygate.kube.errors import ConfigError
from applygate.kube.http import proxies

PROXY = "http://127.0.0.1:3128"


@pytest.fixture(autouse=True)
def only_our_proxy(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("https_proxy", PROXY)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost:6443", "127.9.9.9", "[::1]:1"], ["example.com", "192.0.2.1"]),
        ("*", ["example.com", "192.0.2.1"], []),
        ("Example.com", ["example.com", "api.EXAMPLE.com:6443"], ["badexample.com", "example.com.test"]),
        (".example.com", ["api.example.com"], ["example.com"]),
        ("*.example.com", ["api.example.com"], ["example.com"]),
        ("example.com:443", ["example.com", "a.example.com:443"], ["example.com:6443"]),
        ("a/b, ,x:y,192.0.2.7/25", ["192.0.2.1"], ["192.0.2.200", "[2001:db8::1]", "example.com"]),
        ("192.0.2.1:6443,2.9", ["192.0.2.1:6443"], ["192.0.2.1", "192.0.2.9"]),
        ("2001:db8::1,[2001:db8::2]:443", ["[2001:db8:0::1]:1", "[2001:db8::2]"], ["[2001:db8::2]:1"]),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    chosen = {host: proxies.choose(f"https://{host}") for host in direct + proxied}
    assert chosen == dict.fromkeys(direct) | dict.fromkeys(proxied, PROXY)


def test_each_scheme_has_its_variable_and_capitals_win(monkeypatch):
    assert proxies.choose("http://example.com") is None
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("HTTP_PROXY", "socks5://127.0.0.1:2")
    assert proxies.choose("https://example.com") == "http://127.0.0.1:1"
    assert proxies.choose("http://example.com") == "socks5://127.0.0.1:2"


def test_proxy_url_has_no_exceptions(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxies.choose("https://localhost", "socks5://127.0.0.1") == "socks5://127.0.0.1"


@pytest.mark.parametrize("url", ["ftp://me:hunter2@host", "me:hunter2@host", "http://me:hunter2@host:x"])
def test_a_bad_proxy_is_named_and_not_quoted(url):
    with pytest.raises(ConfigError, match=r"^proxy-url is not an http, https or socks5 URL$"):
        proxies.choose("https://example.com", url)
