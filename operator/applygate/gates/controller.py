"""The WaitGate controller. It keeps one probe for each check, and replaces them when the gate changes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import orjson

from applygate.checks.evaluate import Verdict
from applygate.gates import status
from applygate.kube import access
from applygate.model import base, conditions, times, waitgate
from applygate.model.objects import Json, packed
from applygate.model.reasons import Reason
from applygate.model.results import ReconcileResult, Request
from applygate.probes import runs
from applygate.probes.group import Group, GroupProbe
from applygate.probes.probe import Probe
from applygate.probes.question import ProbeSpec
from applygate.probes.tools import ProbeTools


class GateProbe(GroupProbe, Protocol):
    """The part of `Probe` that a gate uses. `Probe` documents each member."""

    @property
    def subject(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def due(self) -> float | None: ...
    def recall(self, verdict: Verdict) -> None: ...
    def forget_runs(self) -> None: ...
    def close(self) -> None: ...


class ProbeFactory(Protocol):
    """Creates the probe for one check. It is `Probe`, except in tests."""

    def __call__(
        self,
        tools: ProbeTools,
        account: access.Account,
        question: ProbeSpec,
        wake: Callable[[], None],
        *,
        resumed: bool,
    ) -> GateProbe: ...


class Gate:
    """The controller of one WaitGate. The phase changes only after fresh reads in the same reconcile."""

    def __init__(
        self, tools: ProbeTools, body: Json, wake: Callable[[], None], make_probe: ProbeFactory = Probe
    ) -> None:
        self._tools = tools
        self._wake = wake
        self._make_probe = make_probe
        self._namespace: str = body["metadata"]["namespace"]
        # At first the stored status, and from then on the last one that we built. JSON saves memory.
        self._status_json = packed(body.get("status") or {})
        self._probes: list[GateProbe] = []  # one for each check, in the order of the spec
        self._probes_for: Request | None = None  # the generation and request that the probes were made for
        self._group = Group([])  # the same probes, to be read as one
        self.update(body)

    def update(self, body: Json) -> None:
        """Store a newer version of the WaitGate. Its status is ignored."""
        self._spec = waitgate.Spec.model_validate(body["spec"])
        self._request = Request.of(body, base.meaning(self._spec))

    def close(self) -> None:
        """Close the probes. A later reconcile creates new ones if it needs them."""
        for probe in self._probes:
            probe.close()
        self._probes = []
        self._probes_for = None
        self._group = Group([])

    async def reconcile(self) -> ReconcileResult:
        """Refresh the probes, and return the status and when to run again.

        A latched gate that is Open keeps its status and watches nothing, until there is a new request.
        """
        spec = self._spec
        request = self._request
        last = orjson.loads(self._status_json)
        if spec.latch and status.is_open(request, last):
            self.close()
            latched = status.latched(request, last)
            self._status_json = packed(latched)
            return ReconcileResult(latched)
        if request._replace(generation=request.generation - 1) == self._probes_for and request.restates(last):
            self._probes_for = request  # the spec means the same, so keep what the probes have seen
        if request != self._probes_for:
            self._make_probes(spec, request, last)
        new, again_at = await self._evaluate(spec, request, last)
        self._group.reset_unmet()
        self._status_json = packed(new)
        if new["phase"] == "Open":
            if spec.latch:
                self.close()
            for probe in self._probes:
                probe.forget_runs()
        return ReconcileResult(new, times.earliest(again_at, *(probe.due for probe in self._probes)))

    async def _evaluate(self, spec: waitgate.Spec, request: Request, last: Json) -> status.GateStatus:
        """Refresh the probes and build the status.

        A change of phase takes fresh reads, and opening most of all.
        """
        group = self._group
        now = self._tools.clock()
        was_open = status.is_open(request, last)

        def build(at: float, at_one_time: bool = True) -> status.GateStatus:
            verdicts = [
                replace(verdict, message=f"{probe.subject}: {verdict.message}{probe.cause}")
                for probe, verdict in zip(self._probes, group.verdicts, strict=True)
            ]
            # A gap in a watch keeps a gate from opening, but does not close an open gate.
            broke = group.seen_unmet if was_open else group.was_unmet
            return status.build(spec, request, verdicts, broke, last, at, at_one_time)

        await group.refresh(now)
        built = build(now)
        if built.status.get("metSince") not in (None, last.get("metSince")):
            await group.await_watches(now)  # stableFor starts only once an unmet moment would be seen
            built = build(self._tools.clock())
        if built.status["phase"] not in ("Open", last.get("phase")):
            await group.read(now)
            built = build(self._tools.clock())
        if built.status["phase"] == "Open" and not was_open:
            at_one_time = await group.confirm(now, unbroken=bool(spec.stable_for))
            built = build(self._tools.clock(), at_one_time)
        return built

    def _make_probes(self, spec: waitgate.Spec, request: Request, last: Json) -> None:
        self.close()
        resumed = not request.is_new(last)
        self._probes = [self._new_probe(spec, check, last, resumed) for check in spec.checks]
        self._probes_for = request
        self._group = Group(self._probes)
        if not resumed:
            return
        for probe, result in zip(self._probes, last.get("checks") or (), strict=False):
            if result.get("observed") == runs.REMOVED:  # the Job or Pod is gone, so no read can tell again
                message = result["message"].removeprefix(f"{probe.subject}: ")
                probe.recall(Verdict(result["state"], Reason(result["reason"]), message, runs.REMOVED))

    def _new_probe(self, spec: waitgate.Spec, check: waitgate.Check, last: Json, resumed: bool) -> GateProbe:
        target = check.target
        is_open = resumed and last.get("phase") == "Open"
        ready = conditions.find(last, "Ready")
        question = ProbeSpec(
            api_version=target.api_version,
            kind=target.kind,
            namespace=target.namespace or self._namespace,
            name=target.name,
            selector=target.selector.model_dump(by_alias=True) if target.selector else None,
            check=check.for_,
            fail_when=check.fail_when,
            at_least=check.at_least,
            ignore_observed_generation=check.ignore_observed_generation,
            count_removed=True,
            passed_at=times.parse(ready.get("lastTransitionTime")) if is_open else None,
        )
        account = access.for_reading(self._tools.cluster.client, self._namespace, spec.service_account_name)
        return self._make_probe(self._tools, account, question, self._wake, resumed=resumed)
