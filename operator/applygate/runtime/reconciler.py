"""Runs the controllers of one kind, and does what they hand back."""

import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import conditions, names, objects
from applygate.model.objects import Json
from applygate.model.results import Controller, Request, Result
from applygate.runtime import events, metrics, writer
from applygate.runtime.queue import Queue

log = logging.getLogger(__name__)
_AT_ONCE = 16
_EVENTS_A_PASS = 20


@dataclass(slots=True)
class _Record:
    controller: Controller
    writer: writer.Writer
    request: Request
    suspended: bool
    outcome: tuple[object, ...]
    drifted: bool


class Reconciler:
    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        create: Callable[[Json, Callable[[], None]], Controller],
        poster: events.Poster,
        meters: metrics.Metrics,
    ) -> None:
        self._cluster, self.resource, self._create, self._poster, self._meters = (
            cluster,
            resource,
            create,
            poster,
            meters,
        )
        self._records: dict[names.Key, _Record] = {}
        self._running: dict[names.Key, _Record] = {}
        self._queue = Queue(self._run, _AT_ONCE)
        meters.queue_depth.labels(resource.kind).set_function(self._queue.__len__)

    def hear(self, type_: str | None, body: Json) -> None:
        key, request = names.Key(*objects.identify(body)[2:]), Request.of(body)
        record = self._records.get(key)
        if record and (type_ == "DELETED" or record.writer.uid != body["metadata"]["uid"]):
            self._drop(key)
            record = None
        if type_ == "DELETED":
            return
        suspended = request.suspension is not None or bool(body["spec"].get("suspend"))
        if record is None:
            status = body.get("status") or {}
            self._records[key] = _Record(
                self._create(body, functools.partial(self._queue.add, key)),
                writer.Writer(self._cluster.own, self.resource, body),
                request,
                suspended,
                events.outcome(status),
                conditions.holds(status, "Drifted"),
            )
            # From the stored status, so that an alert does not resolve over a restart.
            self._meters.samples[self.resource.kind, key] = metrics.sample(status, suspended)
            self._queue.add(key)
            return
        overwritten = record.writer.hear(body)
        if request != record.request:
            record.request, record.suspended = request, suspended
            record.controller.update(body)
        elif not overwritten:
            return
        self._queue.add(key)

    async def sweep(self, namespace: str, selector: str) -> None:
        """Drop what was deleted while the watch was down: kopf lists again, but does not say what is gone."""
        known = {key: record for key, record in self._records.items() if namespace in ("", key.namespace)}
        if known:
            listed = await self._cluster.own.list(
                self.resource, namespace, {"labelSelector": selector}, brief=True
            )
            alive = {body["metadata"]["uid"] for body in listed}
            for key, record in known.items():
                if record.writer.uid not in alive and self._records.get(key) is record:
                    self._drop(key)

    async def close(self) -> None:
        await self._queue.close()
        for key in list(self._records):
            self._drop(key)

    def _drop(self, key: names.Key) -> None:
        record = self._records.pop(key)
        del self._meters.samples[self.resource.kind, key]
        if self._running.get(key) is not record:  # otherwise its pass closes it, at its end
            record.controller.close()
        self._queue.add(key)  # which ends its timer

    async def _run(self, key: names.Key) -> float | None:
        record, kind = self._records.get(key), self.resource.kind
        if record is None:
            return None
        self._running[key], began = record, time.monotonic()
        try:
            if kind == names.SET_KIND and not record.request.deleting:
                await record.writer.set_finalizer(True)
            result = await record.controller.reconcile()
            if self._records.get(key) is record:
                await self._carry_out(key, record, result)
            return None if result.again_at is None else result.again_at - time.time()
        except writer.Gone:
            if self._records.get(key) is record:
                self._drop(key)
            return None
        except Exception as error:
            self._meters.reconcile_errors.labels(kind).inc()
            log.warning("%s %s: will retry: %s", kind, key, error, exc_info=not isinstance(error, ApiError))
            raise
        finally:
            del self._running[key]
            if self._records.get(key) is not record:
                record.controller.close()
            self._meters.reconcile_seconds.labels(kind).observe(time.monotonic() - began)

    async def _carry_out(self, key: names.Key, record: _Record, result: Result) -> None:
        kind, status = self.resource.kind, result.status
        for event in list(dict.fromkeys(result.events))[:_EVENTS_A_PASS]:
            self._poster.post(kind, key, record.writer.uid, event)
        if result.finalized:
            await record.writer.set_finalizer(False)
        if status is None:
            return
        changed = await record.writer.store(status)
        if self._records.get(key) is not record:
            return
        if result.after_store:
            result.after_store()
        self._meters.samples[kind, key] = metrics.sample(status, record.suspended)
        if changed:
            for event in events.announce(status, record.outcome, record.drifted):
                self._poster.post(kind, key, record.writer.uid, event)
            record.outcome, record.drifted = events.outcome(status), conditions.holds(status, "Drifted")
