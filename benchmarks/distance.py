"""A TCP relay on loopback that adds latency to the API server: `-m benchmarks.distance PORT SECONDS`."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def relayed(port: int, round_trip: float) -> Iterator[str]:
    """Yield the URL of a relay to this port. It is a separate process, so it does not slow the benchmark."""
    command = [sys.executable, "-m", "benchmarks.distance", str(port), str(round_trip)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            yield f"https://127.0.0.1:{int(relay.stdout.readline())}"
        finally:
            relay.kill()


class _End(asyncio.Protocol):
    """One end of a relayed connection. What it receives reaches the other end `delay` seconds later."""

    def __init__(self, delay: float, other: "_End | None" = None) -> None:
        self._delay, self.other = delay, other
        self.outbox: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._sending = asyncio.create_task(self._send(transport))

    def data_received(self, data: bytes) -> None:
        self.other.outbox.put_nowait((asyncio.get_running_loop().time() + self._delay, data))

    def connection_lost(self, error: Exception | None) -> None:
        self.data_received(b"")

    async def _send(self, transport: asyncio.Transport) -> None:
        while True:
            due, data = await self.outbox.get()
            await asyncio.sleep(due - asyncio.get_running_loop().time())
            if not data or transport.is_closing():
                return transport.close()
            transport.write(data)


async def _serve(port: int, round_trip: float) -> None:
    loop, dialing = asyncio.get_running_loop(), set()

    def accept() -> _End:
        near = _End(round_trip / 2)
        near.other = _End(round_trip / 2, near)
        dialing.add(task := loop.create_task(loop.create_connection(lambda: near.other, "127.0.0.1", port)))
        task.add_done_callback(dialing.discard)
        return near

    server = await loop.create_server(accept, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
