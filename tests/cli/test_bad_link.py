"""Commands behind a load balancer that loses replies, answers 502 or 429, or goes silent."""

import asyncio
import signal

import pytest

from tests.cli.applying import applied, started
from tests.cli.support import Running, cli
from tests.support import manifests as m
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
def link(space):
    with Proxy(space.plane) as proxy:
        config = space.plane.kubeconfig_for(space.plane.token, proxy.server)
        proxy.flags = "--kubeconfig", config, "-n", space.name
        yield proxy


@pytest.mark.parametrize("fault", ["lose", "cut", 502])
def test_a_run_survives_a_fault_at_the_first_try_of_every_request(space, link, fault):
    seen = set()

    def first_try(request):
        key = request.method, request.path
        is_new = key not in seen
        seen.add(key)
        return fault if is_new else None

    link.fault = first_try
    bodies = [m.config_map(f"c{wave}", notes=m.wave(wave)) for wave in range(2)]
    applied(space, *bodies, flags=["--set=app"], where=link.flags)
    assert all(space.get(each) for each in bodies)


def test_after_a_429_requests_go_one_at_a_time(space, link):
    at_once = []
    rejected = []

    async def two_seats(request):
        if len(at_once) >= 2:
            rejected.append(request.path)
            return 429
        at_once.append(request)
        await asyncio.sleep(0.03)
        at_once.pop()
        return None

    link.fault = lambda request: two_seats(request) if request.method != "GET" else None
    applied(space, *(m.config_map(f"c{number}") for number in range(40)), where=link.flags)
    assert 0 < len(rejected) < 40


def test_wait_reads_once_more_before_it_gives_up(space, link):
    app = space.set("app", m.config_map("c"), dependsOn=[{"kind": "ManifestSet", "name": "base"}])
    commands = [["mset/app"], ["configmap/c", "--for=create"]]
    waits = [Running("wait", *words, "--timeout=15s", *link.flags) for words in commands]
    until(lambda: sum("watch" in query for *_, query in link.seen) >= 3)
    link.silence()
    space.set("base", m.config_map("other"))
    space.ready(app)
    assert [each.end() for each in waits] == [0, 0]


def test_sigterm_ends_a_run_whose_connections_are_silent(space, link, tmp_path):
    stuck = m.deployment("web", "app:running")  # never ready
    run = started(space, tmp_path, stuck, flags=["--set=app"], where=link.flags)
    until(lambda: space.get(stuck))
    held = []
    link.fault = lambda request: held.append(request) or asyncio.sleep(600)
    until(lambda: held)
    run.process.send_signal(signal.SIGTERM)
    assert run.end(20) == 128 + signal.SIGTERM


def test_an_address_that_never_answers_fails_at_once(space):
    config = space.plane.kubeconfig_for(space.plane.token, "https://127.0.0.1:1")
    done = cli("status", "--kubeconfig", config)
    assert done.code == 2 and "cannot connect" in done.err and "trying again" not in done.err
