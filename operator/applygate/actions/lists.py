"""Lists that many objects of one release ask about, such as a namespace's autoscalers."""

import asyncio

from applygate.kube.access import Account
from applygate.kube.resources import Resource
from applygate.model.objects import Json


class Lists:
    """Makes each list once, and shares the answer. A list that failed is made again."""

    def __init__(self) -> None:
        self._lists: dict[tuple[Resource, str], asyncio.Task[list[Json]]] = {}

    async def get(
        self, reader: Account, resource: Resource, namespace: str, brief: bool = False
    ) -> list[Json]:
        """The objects of a kind in a namespace. Raises ApiError."""
        task = self._lists.get((resource, namespace))
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = asyncio.create_task(reader.list(resource, namespace, {}, brief))
            self._lists[resource, namespace] = task
        return await asyncio.shield(task)
