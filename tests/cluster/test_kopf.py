"""What the adapter assumes of kopf, checked on the real server."""

import asyncio
import contextlib
import json

import pytest

from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.http import decoding
from applygate.runtime.kopf_adapter.watching import KopfWatcher
from tests.support import manifests as m
from tests.support.space import Space
from tests.support.waiting import until


class Recorder:
    """Stands in for the reconciler of sets."""

    resource = resources.SETS

    def __init__(self):
        self.events, self.sweeps, self.echoes = [], 0, 0

    def take_echo(self, body):
        is_echo = "echo" in body["metadata"].get("annotations", {})
        self.echoes += is_echo
        return is_echo

    def on_event(self, type_, body):
        self.events.append((type_, body))

    async def sweep(self, namespace, selector):
        self.sweeps += 1

    async def heard(self, count):
        await asyncio.to_thread(until, lambda: len(self.events) >= count)
        return [(type_, body["metadata"]["name"]) for type_, body in self.events]


@pytest.fixture
def unserved(installed):
    """A space whose shard no operator has."""
    space = Space(installed)
    space.labels = {"applygate.dev/shard": space.name}
    yield space
    space.clear()


@contextlib.asynccontextmanager
async def watching(space, seconds=60):
    recorder = Recorder()
    async with clusters.connect(str(space.plane.kubeconfig), watch_seconds=seconds) as cluster:
        watcher = KopfWatcher(cluster, [recorder], f"applygate.dev/shard={space.name}")
        task = await watcher.start()
        try:
            await asyncio.to_thread(until, lambda: watcher.is_watching)
            yield recorder, cluster.client.requests
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def test_it_uses_our_session_and_selector_hands_over_whole_bodies_and_writes_nothing(unserved):
    listed = unserved.set("listed", m.config_map("a"))
    unserved.apply(m.obj(m.API, "ManifestSet", "other", labels={"applygate.dev/shard": "none"}, spec={}))
    async with watching(unserved) as (recorder, requests):
        added = unserved.set("added", m.config_map("b"))
        unserved.delete(added)
        assert await recorder.heard(3) == [(None, "listed"), ("ADDED", "added"), ("DELETED", "added")]
    assert [body for _, body in recorder.events[:2]] == [listed, added]
    assert {verb for verb, _ in requests} == {"GET", "WATCH"} and unserved.get(listed) == listed


async def test_a_watch_that_is_renewed_neither_lists_nor_sweeps_again(unserved):
    unserved.set("listed", m.config_map("a"))
    async with watching(unserved, seconds=1) as (recorder, requests):
        await asyncio.to_thread(until, lambda: requests["WATCH", 200] >= 3)
    assert recorder.sweeps == len(recorder.events) == 1


async def test_an_echo_is_not_handed_over_and_a_renewed_watch_starts_after_it(unserved):
    listed = unserved.set("listed", m.config_map("a"))
    async with watching(unserved, seconds=1) as (recorder, requests):
        unserved.annotate(listed, "echo", "yes")
        watches = requests["WATCH", 200]
        await asyncio.to_thread(until, lambda: recorder.echoes and requests["WATCH", 200] >= watches + 2)
        unserved.delete(listed)
        assert await recorder.heard(2) == [(None, "listed"), ("DELETED", "listed")]
    assert recorder.echoes == 1


async def test_lists_and_watches_both_pass_through_our_decoder(unserved):
    def create(name):
        body = m.obj(m.API, "ManifestSet", name, labels=unserved.labels, spec={"manifests": ["DEEP"]})
        text = json.dumps(body).replace('"DEEP"', '{"a":' * 2000 + "{}" + "}" * 2000)
        unserved.api.request("POST", unserved.path(body, collection=True), text)

    create("listed")
    async with watching(unserved) as (recorder, _):
        create("added")
        await recorder.heard(2)
    assert all(decoding.CUT_MARK.decode() in json.dumps(body) for _, body in recorder.events)


async def test_stopping_it_leaves_our_own_tasks_running(unserved):
    async with watching(unserved):
        ours = asyncio.create_task(asyncio.Event().wait())
    assert not ours.done()
    ours.cancel()
