"""A loopback HTTPS proxy in front of the real API server, which breaks requests on demand."""

import asyncio
import contextlib
import ssl
import threading

import aiohttp
from aiohttp import web
from yarl import URL

_HOP = {"host", "content-length", "transfer-encoding", "connection", "content-encoding"}


class Proxy:
    """A proxy that calls `fault(request)` for each request, and acts on the result:

    - None: forward the request.
    - A status code: answer with that error.
    - "lose": forward the request, and drop the response.
    - "cut": drop the request.
    - An awaitable: wait for it, and act on its result.
    """

    def __init__(self, plane):
        self._plane = plane
        self.fault = lambda request: None
        self.upstream = lambda: plane.server  # chooses the API server for each request
        self.seen = []
        self._watches, self._silent = {}, set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def silence(self, ending=""):
        """Make the open watches whose path has this ending drop their events, without closing."""
        self._silent |= {key for key, request in list(self._watches.items()) if request.path.endswith(ending)}

    def cut_watches(self):
        def cut():
            for request in list(self._watches.values()):
                if request.transport:
                    request.transport.abort()

        self._loop.call_soon_threadsafe(cut)

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _start(self):
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust), timeout=aiohttp.ClientTimeout()
        )
        app = web.Application(client_max_size=1 << 24)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._plane.cert_file, self._plane.key_file)
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.server = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        handlers = asyncio.all_tasks() - {asyncio.current_task()}
        for task in handlers:
            task.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)
        await self._session.close()

    async def _handle(self, request):
        body = await request.read()
        self.seen.append((request.method, request.path, dict(request.query)))
        fault = self.fault(request)
        if asyncio.iscoroutine(fault):
            fault = await fault
        if isinstance(fault, int):
            status = {"kind": "Status", "code": fault, "message": f"the proxy says {fault}"}
            return web.json_response(
                status, status=fault, headers={"Retry-After": "1"} if fault == 429 else {}
            )
        if fault != "cut":
            with contextlib.suppress(aiohttp.ClientError, OSError):
                return await self._forward(request, body, fault == "lose")
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _forward(self, request, body, lose):
        headers = {key: value for key, value in request.headers.items() if key.lower() not in _HOP}
        url = URL(self.upstream() + request.raw_path, encoded=True)
        async with self._session.request(request.method, url, headers=headers, data=body or None) as upstream:
            if lose:
                raise ConnectionResetError
            kept = [(key, value) for key, value in upstream.headers.items() if key.lower() not in _HOP]
            response = web.StreamResponse(status=upstream.status, headers=kept)
            await response.prepare(request)
            key = object()
            if "watch" in request.query:
                self._watches[key] = request
            try:
                async for chunk in upstream.content.iter_any():
                    if key not in self._silent:
                        await response.write(chunk)
                if key in self._silent:
                    await asyncio.Future()  # not even the end of the stream gets through
            finally:
                self._watches.pop(key, None)
            return response
