"""Runs the controllers of one kind: stores their statuses, posts their Events and removes
their finalizers.
"""

import asyncio
import functools
import logging
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import pydantic

from applygate.actions import messages
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import base, conditions, masking, names, objects, text, times
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Controller, Event, ReconcileResult, Request, is_restored
from applygate.runtime import events, metrics, writer
from applygate.runtime.events import EventRecorder
from applygate.runtime.queue import WorkQueue
from applygate.workers import pool, scheduler

log = logging.getLogger(__name__)
_EVENTS_PER_RECONCILE = 20
_CONFLICT_SECONDS = 60.0
_STEP_BACK_SECONDS = 1.0, 4.0


@dataclass(slots=True)
class _Record:
    """One resource: its controller, its status writer, and what was last known of the resource."""

    controller: Controller
    writer: writer.StatusWriter
    request: Request
    suspended: bool
    outcome: events.Outcome
    drifted: bool
    overwritten_at: float = -math.inf  # when another writer last changed the status


class Reconciler:
    """Keeps a controller for each resource of one kind, and runs one reconcile of each at a time."""

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        create: Callable[[Json, Callable[[], None]], Controller],
        recorder: EventRecorder,
        meters: metrics.Metrics,
        clock: times.Clock = time.time,
    ) -> None:
        """`create` makes a resource's controller, from the resource and a function that
        asks for a reconcile.
        """
        self._cluster = cluster
        self.resource = resource
        self._create = create
        self._recorder = recorder
        self._metrics = meters
        self._clock = clock
        self._records: dict[names.Key, _Record] = {}
        self._running: dict[names.Key, _Record] = {}  # the resources that are being reconciled
        # The last event of a replaced resource that arrived after its successor's, in case etcd was restored.
        self._earlier: dict[names.Key, Json] = {}
        # The latest version of each resource that is left to another operator for a moment.
        self._stepped_back: dict[names.Key, Json] = {}
        self._queue = WorkQueue(self._run, lambda key: key.namespace)
        meters.queue_depth.labels(resource.kind).set_function(self._queue.__len__)

    def on_event(self, type_: str | None, body: Json) -> None:
        """Handle a watch event. The events of one UID come in order, but the events of one name need not.

        An event that cannot be parsed is reported and skipped.
        """
        try:
            self._take_in(type_, body)
        except Exception as error:
            self._report_unreadable(body, error)

    def take_echo(self, body: Json) -> bool:
        """Return whether a watch event only echoes our own write, so that `on_event` need
        not see the event.
        """
        metadata = body["metadata"]
        record = self._records.get(names.Key(metadata.get("namespace", ""), metadata.get("name", "")))
        if record is None or record.writer.uid != metadata.get("uid"):
            return False
        return record.writer.take_echo(objects.resource_version(body))

    def _report_unreadable(self, body: Json, error: Exception) -> None:
        """Report an event that could not be parsed, without the error's own text, which may
        quote a Secret.
        """
        kind = self.resource.kind
        metadata = body.get("metadata") or {}
        key = names.Key(metadata.get("namespace", ""), metadata.get("name", ""))
        why = (
            text.some(base.problems(error, "spec"))
            if isinstance(error, pydantic.ValidationError)
            else type(error).__name__
        )
        self._metrics.reconcile_errors.labels(kind).inc()
        log.warning("%s %s cannot be read: %s", kind, key, why)
        event = Event(Reason.INVALID, f"generation {metadata.get('generation')} cannot be read: {why}")
        self._recorder.post(kind, key, metadata.get("uid", ""), event)

    def _take_in(self, type_: str | None, body: Json) -> None:
        key = names.Key.of(body)
        request = Request.of(body)
        uid = body["metadata"]["uid"]
        record = self._records.get(key)
        if objects.dig(self._stepped_back.get(key), "metadata", "uid") == uid:
            self._stepped_back[key] = body
            if type_ == "DELETED":
                del self._stepped_back[key]
            return
        if type_ == "DELETED":
            if objects.dig(self._earlier.get(key), "metadata", "uid") == uid:
                del self._earlier[key]
            if record and record.writer.uid == uid:
                self._drop(key)
            return
        if record and record.writer.uid != uid:
            if objects.resource_version(body) < record.writer.version:
                self._earlier[key] = body
                return
            self._drop(key)
            record = None
        suspended = request.suspension is not None or bool(body["spec"].get("suspend"))
        if record is None:
            status = body.get("status") or {}
            if is_restored(uid, status):  # the status describes another resource
                status = {}
            self._records[key] = _Record(
                self._create(body, functools.partial(self._queue.add, key)),
                writer.StatusWriter(self._cluster.own, self.resource, body),
                request,
                suspended,
                events.outcome(status),
                conditions.holds(status, "Drifted"),
            )
            self._queue.add(key)
            # Report the stored status at once, so that an alert does not resolve during a restart.
            self._metrics.report(self.resource.kind, key, status, suspended)
            return
        overwritten = record.writer.on_event(body)
        if overwritten and not record.writer.is_in_doubt and conditions.find(body.get("status"), "Ready"):
            last = record.overwritten_at
            record.overwritten_at = self._clock()
            if record.overwritten_at < last + _CONFLICT_SECONDS:
                self._step_back(key, body)
                return
        if request != record.request:
            record.controller.update(body)
            record.request = request
            record.suspended = suspended
        elif not overwritten:
            return
        self._queue.add(key)

    def _step_back(self, key: names.Key, body: Json) -> None:
        """Leave a resource to another operator for a moment, and then start again from the stored status.

        Both operators then remember the same state, so they stop overwriting each other.
        """
        log.warning(
            "%s %s: something else writes its status. Is --leader-elect missing?", self.resource.kind, key
        )
        self._drop(key)
        self._stepped_back[key] = body

        def resume() -> None:
            if latest := self._stepped_back.pop(key, None):
                self.on_event(None, latest)

        asyncio.get_running_loop().call_later(random.uniform(*_STEP_BACK_SECONDS), resume)

    async def sweep(self, namespace: str, selector: str) -> None:
        """Drop the resources that were deleted while the watch was down. kopf lists again, but reports no
        deletion.
        """
        known = {key: record for key, record in self._records.items() if namespace in ("", key.namespace)}
        if known:
            versions = {record.writer.uid: record.writer.version for record in known.values()}
            listed = await self._cluster.own.list(
                self.resource, namespace, {"labelSelector": selector}, metadata_only=True
            )
            alive = {body["metadata"]["uid"] for body in listed}
            for body in listed:
                before = versions.get(body["metadata"]["uid"], 0)
                found = objects.resource_version(body)
                self._cluster.client.restores.note(str(objects.identify(body)), before, found)
            for key, record in known.items():
                if record.writer.uid not in alive and self._records.get(key) is record:
                    self._drop(key)
                earlier = self._earlier.pop(key, None)
                if earlier and earlier["metadata"]["uid"] in alive and key not in self._records:
                    self.on_event(None, earlier)

    async def close(self) -> None:
        """Cancel all reconciles, and close every controller."""
        self._stepped_back.clear()
        await self._queue.close()
        for key in list(self._records):
            self._drop(key)

    def _drop(self, key: names.Key) -> None:
        record = self._records.pop(key)
        self._metrics.forget(self.resource.kind, key)
        if self._running.get(key) is not record:  # otherwise the running reconcile closes the controller
            record.controller.close()
        self._queue.add(key)  # cancels the key's timer

    async def _run(self, key: names.Key) -> float | None:
        """Reconcile a resource, and return the seconds until its next reconcile."""
        record = self._records.get(key)
        kind = self.resource.kind
        if record is None:
            return None
        scheduler.tenant.set(key.namespace)
        self._running[key] = record
        began = time.monotonic()
        try:
            if kind == names.SET_KIND and not record.request.deleting:
                await record.writer.set_finalizer(True)
            result = await record.controller.reconcile()
            held = record.writer.held_for(result.status) if result.status else 0.0
            if self._records.get(key) is record:
                await self._carry_out(key, record, result, stores=not held)
            return times.earliest(result.again_at and result.again_at - self._clock(), held or None)
        except writer.Gone:
            if self._records.get(key) is record:
                self._drop(key)
            return None
        except writer.Overtaken as overtaken:
            if self._records.get(key) is record:
                self._step_back(key, overtaken.body)
            return None
        except Exception as error:
            self._metrics.reconcile_errors.labels(kind).inc()
            bug = None if isinstance(error, ApiError | pool.Interrupted) else masking.without_text(error)
            why = messages.unquoted(error) if isinstance(error, ApiError) else bug or error
            log.warning("%s %s: will retry: %s", kind, key, why, exc_info=bug)
            raise
        finally:
            del self._running[key]
            if self._records.get(key) is not record:
                record.controller.close()
            self._metrics.reconcile_seconds.labels(kind).observe(time.monotonic() - began)

    async def _carry_out(
        self, key: names.Key, record: _Record, result: ReconcileResult, stores: bool
    ) -> None:
        """Post a reconcile's Events, store its status, and only then start its background work."""
        kind = self.resource.kind
        status = result.status
        for event in list(dict.fromkeys(result.events))[:_EVENTS_PER_RECONCILE]:
            self._recorder.post(kind, key, record.writer.uid, event)
        if result.finalized:
            await record.writer.set_finalizer(False)
        if status is None:
            return
        changed = stores and await record.writer.store(status)
        if self._records.get(key) is not record:
            return
        if result.after_store:
            result.after_store()
        self._metrics.report(kind, key, status, record.suspended)
        if changed:
            for event in events.announce(status, record.outcome, record.drifted):
                self._recorder.post(kind, key, record.writer.uid, event)
            record.outcome = events.outcome(status)
            record.drifted = conditions.holds(status, "Drifted")
