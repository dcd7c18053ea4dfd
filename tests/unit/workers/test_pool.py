import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest
import uvloop

from applygate.checks import evaluate, expression
from applygate.workers import pool
from tests.unit.workers import jobs

MEMORY = 256 * 2**20


@pytest.fixture
async def workers():
    running = pool.Pool(1, MEMORY)
    yield running
    await running.close()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def is_gone(pid):
    """An orphan stays a zombie where nothing reaps it, as in a container."""
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2].startswith("Z")
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


def run_cel(workers, source, timeout):
    check = expression.parse(f"cel={source}")
    return workers.run(
        evaluate.evaluate, check, None, {"a": "x" * 16}, evaluate.CheckContext(0), timeout=timeout
    )


def growing(times, test):
    """Binds `s` to a string of 16 ** (times + 1) characters."""
    step = "cel.bind(s, s.replace('x', 'xxxxxxxxxxxxxxxx'), "
    return f"cel.bind(s, self.a, {step * times}{test}{')' * times})"


async def test_a_worker_is_reused_and_keeps_quiet(workers, capfd):
    first = await workers.run(os.getpid, timeout=10)
    assert await workers.run(os.write, 1, b"noise", timeout=10) == 5
    assert await workers.run(os.write, 2, b"noise", timeout=10) == 5
    assert await workers.run(os.getpid, timeout=10) == first != os.getpid()
    assert capfd.readouterr() == ("", "")


async def test_exceptions_reach_the_caller(workers):
    with pytest.raises(expression.InvalidCheck, match="condition=Ready"):
        await workers.run(expression.parse, "Ready", timeout=10)
    with pytest.raises(jobs.Picky, match=r"^all\.yaml:7$") as caught:
        await workers.run(jobs.refuse, timeout=10)
    assert caught.value.line == 7


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_the_pool_outlives_each_way_to_lose_a_worker(run, tmp_path):
    async def scenario():
        workers = pool.Pool(1, MEMORY)
        with pytest.raises(pool.Exceeded, match="time limit"):
            await workers.run(signal.pause, timeout=0.05)
        with pytest.raises(pool.Exceeded, match="memory limit"):
            await workers.run(bytearray, MEMORY, timeout=10)
        with pytest.raises(pool.Exceeded, match="died"):
            await workers.run(os.abort, timeout=10)

        file = tmp_path / "pid"
        call = asyncio.create_task(workers.run(jobs.block, file, timeout=200))
        await until(file.exists)
        call.cancel()
        await until(lambda: is_gone(int(file.read_text())))

        assert await workers.run(bytes.upper, b"a" * 5_000_000, timeout=10) == b"A" * 5_000_000
        last = await workers.run(os.getpid, timeout=10)
        await workers.close()
        assert is_gone(last)

    run(scenario())


async def test_time_in_the_queue_does_not_count(workers):
    calls = workers.run(time.sleep, 0.6, timeout=10), workers.run(abs, -1, timeout=0.5)
    assert await asyncio.gather(*calls) == [None, 1]


async def test_an_idle_worker_leaves(workers, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.01)
    first = await workers.run(os.getpid, timeout=10)
    await until(lambda: is_gone(first))
    assert await workers.run(os.getpid, timeout=10) != first


async def test_closing_ends_a_running_call(workers, tmp_path):
    call = asyncio.create_task(workers.run(jobs.block, tmp_path / "pid", timeout=200))
    await until((tmp_path / "pid").exists)
    await workers.close()
    with pytest.raises(RuntimeError, match="closed"):
        await call


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a busy orphan ends at its timeout")
async def test_a_busy_worker_dies_with_a_killed_parent(tmp_path, pytestconfig):
    file = tmp_path / "pid"
    code = (
        "import pathlib, sys, uvloop; from applygate.workers import pool;"
        "from tests.unit.workers import jobs;"
        "uvloop.run(pool.Pool(1, 2**28).run(jobs.block, pathlib.Path(sys.argv[1]), timeout=200))"
    )
    with subprocess.Popen([sys.executable, "-c", code, file], cwd=pytestconfig.rootpath) as parent:
        try:
            await until(file.exists)
        finally:
            parent.kill()
    await until(lambda: is_gone(int(file.read_text())))
    assert parent.returncode == -signal.SIGKILL


async def test_hungry_and_slow_cel_are_stopped(workers):
    with pytest.raises(pool.Exceeded, match="memory"):
        await run_cel(workers, growing(7, "size(s) > 0"), timeout=60)
    with pytest.raises(pool.Exceeded, match="time"):
        await run_cel(workers, growing(4, "lists.range(9000).all(i, !s.matches('(x+x+)+y'))"), timeout=0.5)
    assert (await run_cel(workers, growing(2, "size(s) == 4096"), timeout=10)).state == "Met"


async def test_yaml_loads_under_the_cap(workers):
    assert await workers.run(jobs.count_documents, "---\na: [1, 2]\n" * 2000, timeout=30) == 2000


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGALRM, signal.SIGSEGV])
async def test_a_call_whose_worker_is_killed_is_made_again(workers, tmp_path, number):
    assert await workers.run(jobs.die_at_first, tmp_path / "calls", number, 1, timeout=60) == 2


async def test_a_call_is_not_blamed_however_many_workers_are_killed(workers, tmp_path):
    with pytest.raises(pool.Interrupted, match="signal 9"):
        await workers.run(jobs.die_at_first, tmp_path / "calls", signal.SIGKILL, 99, timeout=60)
