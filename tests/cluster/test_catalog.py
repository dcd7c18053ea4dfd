"""What the catalog keeps of a CRD, and when it reads that again."""

import asyncio

from applygate.kube import cluster as clusters
from applygate.kube.resources import Resource
from tests.support import manifests as m
from tests.support.space import Space
from tests.support.waiting import until


async def test_a_crd_is_read_again_when_it_changes_and_not_when_another_of_its_group_does(plane):
    space = Space(plane)
    group = f"{space.name}.example.com"
    widgets, definition = Resource(group, "v1", "Widget", "widgets", True), m.crd(group)
    space.apply(definition)
    plane.kubectl("wait", "--for=condition=Established", f"crd/{widgets.full_name}")
    async with clusters.connect(str(plane.kubeconfig)) as cluster:
        catalog, requests, changes = cluster.catalog, cluster.client.requests, []
        catalog.follow(cluster.watches)
        await asyncio.to_thread(until, lambda: requests["WATCH", 200] >= 2)
        first = await catalog.status_signs(widgets)
        assert not first.printed

        catalog.listen(group, lambda: changes.append(group))
        space.apply(m.crd(group, "Gadget"))
        await asyncio.to_thread(until, lambda: changes)
        assert await catalog.status_signs(widgets) is first

        column = {"name": "Phase", "type": "string", "jsonPath": ".status.phase"}
        definition["spec"]["versions"][0]["additionalPrinterColumns"] = [column]
        space.apply(definition)
        async with asyncio.timeout(45):
            while not (await catalog.status_signs(widgets)).printed:
                await asyncio.sleep(0.05)
