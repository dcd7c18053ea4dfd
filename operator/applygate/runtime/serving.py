"""Serves /metrics, /healthz and /readyz."""

import asyncio
from collections.abc import Callable

import prometheus_client
from aiohttp import web

# A check returns why it fails, or None.
Check = Callable[[], str | None]


async def serve(
    host: str, port: int, registry: prometheus_client.CollectorRegistry, live: Check, ready: Check
) -> web.AppRunner:
    """Start the server. The caller stops it through the runner."""

    async def metrics(_: web.Request) -> web.Response:
        # Formatting thousands of series takes long enough to delay a gate.
        body = await asyncio.to_thread(prometheus_client.generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def probe(request: web.Request) -> web.Response:
        problem = live() or (ready() if request.path == "/readyz" else None)
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", probe), web.get("/readyz", probe)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, host, port).start()
    return runner
