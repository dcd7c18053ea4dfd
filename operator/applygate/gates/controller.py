"""One WaitGate: a probe for each check, rebuilt for each generation and request."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from applygate.checks.evaluate import Verdict
from applygate.gates import status
from applygate.kube import access
from applygate.model import times, waitgate
from applygate.model.objects import Json
from applygate.model.results import Request, Result
from applygate.probes.probe import Probe
from applygate.probes.question import Question
from applygate.probes.tools import Tools


class GateProbe(Protocol):
    """The part of `Probe` that a gate uses. `Probe` documents each member."""

    read_at: float

    @property
    def subject(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def due(self) -> float | None: ...
    @property
    def was_unmet(self) -> bool: ...
    def reset_unmet(self) -> None: ...
    def touch(self) -> None: ...
    def close(self) -> None: ...
    async def refresh(self, now: float) -> Verdict: ...


class ProbeFactory(Protocol):
    """Makes the probe of one check, as the constructor of `Probe` does."""

    def __call__(
        self,
        tools: Tools,
        account: access.Account,
        question: Question,
        wake: Callable[[], None],
        *,
        resumed: bool,
    ) -> GateProbe: ...


class Gate:
    """The controller of one WaitGate. Its phase changes only on reads made in that same pass."""

    def __init__(
        self, tools: Tools, body: Json, wake: Callable[[], None], make_probe: ProbeFactory = Probe
    ) -> None:
        self._tools, self._wake, self._make_probe = tools, wake, make_probe
        self._namespace: str = body["metadata"]["namespace"]
        # The stored one at first, and then the last that we built.
        self._status: Json = body.get("status") or {}
        self._probes: list[GateProbe] = []  # one for each check, in the order of the spec
        self._probes_for: Request | None = None  # the request that they were made for
        self.update(body)

    def update(self, body: Json) -> None:
        """Take in a newer version of the resource. Its status is ignored."""
        self._request = Request.of(body)
        self._spec = waitgate.Spec.model_validate(body["spec"])

    def close(self) -> None:
        """Close the probes. A later pass makes new ones if it needs them."""
        for probe in self._probes:
            probe.close()
        self._probes, self._probes_for = [], None

    async def reconcile(self) -> Result:
        """Refresh the probes, and return the status and when to run again.

        A latched gate that is Open keeps its status and watches nothing, until there is a new request.
        """
        spec, request, last, now = self._spec, self._request, self._status, self._tools.clock()
        if spec.latch and last.get("phase") == "Open" and not request.is_new(last):
            self.close()
            return Result(last)
        if request != self._probes_for:
            self.close()
            resumed = not request.is_new(last)
            self._probes = [self._new_probe(spec, check, resumed) for check in spec.checks]
            self._probes_for = request

        new, again_at = await self._build_status(spec, request, now)
        if new["phase"] != last.get("phase") and (unread := [p for p in self._probes if p.read_at != now]):
            # A watch may have gone silent, so nothing opens or fails on what was read earlier.
            for probe in unread:
                probe.touch()
            new, again_at = await self._build_status(spec, request, now)
        for probe in self._probes:
            probe.reset_unmet()
        self._status = new
        if spec.latch and new["phase"] == "Open":
            self.close()
        return Result(new, times.earliest(again_at, *(probe.due for probe in self._probes)))

    async def _build_status(self, spec: waitgate.Spec, request: Request, now: float) -> status.Built:
        verdicts: list[Verdict] = []
        for probe in self._probes:
            verdict = await probe.refresh(now)
            verdicts.append(replace(verdict, message=f"{probe.subject}: {verdict.message}{probe.cause}"))
        broke = any(probe.was_unmet for probe in self._probes)
        return status.build(spec, request, verdicts, broke, self._status, now)

    def _new_probe(self, spec: waitgate.Spec, check: waitgate.Check, resumed: bool) -> GateProbe:
        target = check.target
        question = Question(
            api_version=target.api_version,
            kind=target.kind,
            namespace=target.namespace or self._namespace,
            name=target.name,
            selector=target.selector.model_dump(by_alias=True) if target.selector else None,
            check=check.for_,
            fail_when=check.fail_when,
            at_least=check.at_least,
            ignore_observed_generation=check.ignore_observed_generation,
        )
        account = access.for_reading(self._tools.cluster.client, self._namespace, spec.service_account_name)
        return self._make_probe(self._tools, account, question, self._wake, resumed=resumed)
