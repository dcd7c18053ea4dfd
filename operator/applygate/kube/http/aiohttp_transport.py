"""Send requests with aiohttp, directly or through an HTTP, HTTPS or SOCKS5 proxy."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import unquote, urlsplit

from yarl import URL

from applygate.kube.http import proxies, transport
from applygate.kube.http.tls import skip_system_authorities
from applygate.kube.http.transport import Dropped, HttpRequest, NoReply, Response, Route

# On import, aiohttp loads all of the system's CAs into a default TLS context. Each Route brings its own.
with skip_system_authorities():
    import aiohttp
    from aiohttp.client_proto import ResponseHandler


class Connector(aiohttp.TCPConnector):
    """aiohttp's connector, plus SOCKS5. The connector of aiohttp-socks would ignore `tls-server-name`."""

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        if req.proxy is None or not req.proxy.scheme.startswith("socks"):
            return await super()._create_connection(req, traces, timeout)
        import python_socks
        from python_socks.async_.asyncio import Proxy

        url = urlsplit(str(req.proxy))
        (host, port) = proxies.address_of(str(req.proxy))
        user, password = (each and unquote(each) for each in (url.username, url.password))
        # As with kubectl, the proxy resolves the host name, which may be known only behind the proxy.
        proxy = Proxy(python_socks.ProxyType.SOCKS5, host, port, user, password, rdns=True)
        target = req.url.raw_host or ""
        tls = req.ssl if req.is_ssl() and isinstance(req.ssl, ssl.SSLContext) else None
        async with asyncio.timeout(transport.CONNECT_SECONDS):
            try:
                tunnel = await proxy.connect(target, req.port or 0)
            except (python_socks.ProxyError, OSError) as error:
                raise aiohttp.ClientConnectorError(
                    req.connection_key, OSError(0, f"the proxy {host}:{port}: {error}")
                ) from None
            try:
                _, protocol = await self._loop.create_connection(
                    self._factory,
                    sock=tunnel,
                    ssl=tls,
                    server_hostname=(req.server_hostname or target) if tls else None,
                )
            except OSError as error:
                raise aiohttp.ClientConnectorError(req.connection_key, error) from None
        return protocol


class AiohttpTransport:
    """A Transport for many concurrent requests, or for a proxy. Its pool of connections has no limit."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=Connector(limit=0, keepalive_timeout=transport.IDLE_SECONDS),
            headers={"User-Agent": transport.USER_AGENT},
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing a large reply costs the server more than sending it does.
            skip_auto_headers=["Accept-Encoding"],
            max_field_size=1 << 20,
            max_headers=4096,
        )

    async def aclose(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def open(self, route: Route, request: HttpRequest) -> AsyncIterator[Response]:
        try:
            async with self._session.request(
                request.method,
                # Without `encoded`, yarl would resolve `..` in a path, and so reach another namespace.
                URL(request.url, encoded=True),
                data=request.data,
                headers=request.headers,
                timeout=aiohttp.ClientTimeout(
                    request.timeout.total,
                    sock_read=request.timeout.read,
                    sock_connect=transport.CONNECT_SECONDS,
                ),
                ssl=route.tls,
                server_hostname=route.server_name,
                proxy=route.proxy,
                allow_redirects=request.follows_redirects,
            ) as reply:
                yield Response(
                    reply.status,
                    lambda name: reply.headers.getall(name, ()),
                    reply.read,
                    reply.content.iter_any,
                )
        except aiohttp.ServerDisconnectedError:
            raise Dropped from None
        except aiohttp.ClientHttpProxyError as error:
            host, port = proxies.address_of(route.proxy or "")
            raise NoReply(f"the proxy {host}:{port} answered {error.status} {error.message}") from None
        except aiohttp.ClientConnectorError as error:
            is_proxy = isinstance(error, aiohttp.ClientProxyConnectionError)
            host = f"the proxy {error.host}" if is_proxy else error.host
            raise transport.cannot_connect(host, error.port, error.os_error) from None
        except aiohttp.ConnectionTimeoutError:
            raise transport.NotSent("timed out") from None
        except TimeoutError:
            raise transport.TimedOut from None
        except (aiohttp.ClientError, OSError) as error:
            raise NoReply(type(error).__name__) from None
