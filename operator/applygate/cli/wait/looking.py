"""Reads all the objects of a wait: resolves their kinds, and evaluates their probes together."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.cli.wait import kinds
from applygate.cli.wait.results import ObjectResult, Selection
from applygate.cli.wait.targets import Selectors, Target
from applygate.kube import kind_index
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import masking, times
from applygate.model.reasons import Reason
from applygate.probes.group import Group
from applygate.probes.probe import Probe
from applygate.probes.question import ProbeSpec
from applygate.probes.tools import ProbeTools

_AT_ONCE = 32  # reads
# The poll interval for what cannot be watched: an object without the right to `watch`, and a missing kind.
_POLL_SECONDS = 1.0
# Only a read shows that a watch has gone silent, or that the server is down.
_REREAD_SECONDS = 10.0
_CONFIRM_SECONDS = 0.1
_SCHEMA_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5)


class WaitSpec(NamedTuple):
    """What to wait for: every check must hold for every target."""

    targets: Sequence[Target]
    selectors: Selectors
    checks: Sequence[str]
    fail_when: Sequence[str] = ()
    secrets: masking.Secrets | None = None  # from the files that named the targets

    @property
    def is_deletion(self) -> bool:
        return self.checks[0].strip().lower() == "delete"


class Look(NamedTuple):
    """The result of reading all objects once."""

    findings: list[ObjectResult]
    is_met: bool  # all checks held at one time
    is_unconfirmed: bool  # each check is met, but they were not seen to hold together
    again_at: float  # when to look again even if nothing has changed

    @property
    def failures(self) -> list[ObjectResult]:
        return [each for each in self.findings if each.state == "Failed"]


class Looker:
    """Keeps the probes of a wait. The caller calls `look` when woken, and at the last look's `again_at`."""

    def __init__(self, tools: ProbeTools, wanted: WaitSpec, namespace: str, wake: Callable[[], None]) -> None:
        self._tools = tools
        self._wanted = wanted
        self._namespace = namespace
        self._wake = wake
        # each with a message, which is empty before the first look
        self._unserved = dict.fromkeys(wanted.targets, "")
        self._selections: dict[tuple[object, ...], Selection] = {}
        self._categories: dict[Target, list[Selection]] = {}  # a category such as `all` needs one object
        self._probes: list[Probe] = []  # those of all selections, in their order
        self._group = Group([])
        self._poll_at = 0.0  # when to poll what cannot be watched

    def close(self) -> None:
        for probe in self._probes:
            probe.close()

    async def last_look(self) -> Look:
        """Read all that is unmet on new connections, in case a watch has gone silent."""
        self._tools.cluster.client.reconnect()
        self._poll_at = 0.0
        return await self.look()

    async def look(self) -> Look:
        """Bring all verdicts up to date. Raises Trouble for a misspelt kind, and ApiError."""
        secrets = self._wanted.secrets or masking.Secrets()
        with masking.guarding(secrets):
            look = await self._look()
        masked = [each._replace(message=secrets.mask(each.message)) for each in look.findings]
        return look._replace(findings=masked)

    async def _look(self) -> Look:
        if polls := self._tools.clock() >= self._poll_at:
            await self._poll()
        now = self._tools.clock()
        await self._group.refresh(now)
        is_met = self._each_is_met()
        if is_met and self._probes:
            is_met = await self._group.confirm(now, unbroken=False) and self._each_is_met()
        is_unconfirmed = not is_met and self._each_is_met()
        now = self._tools.clock()
        if polls:
            self._poll_at = now + _REREAD_SECONDS
        if self._unserved or any(
            probe.verdict.state != "Met" and probe.is_unwatched for probe in self._probes
        ):
            self._poll_at = min(self._poll_at, now + _POLL_SECONDS)
        soon = now + _CONFIRM_SECONDS if is_unconfirmed else None
        again_at = times.earliest(soon, self._poll_at, *(probe.due for probe in self._probes))
        return Look(self._findings(), is_met, is_unconfirmed, again_at or now)

    def _each_is_met(self) -> bool:
        verdicts = self._group.verdicts
        return not (self._unserved or self._empty_categories()) and all(
            each.state == "Met" for each in verdicts
        )

    def _empty_categories(self) -> list[Target]:
        if self._wanted.is_deletion:
            return []
        return [name for name, members in self._categories.items() if all(each.is_empty for each in members)]

    def _findings(self) -> list[ObjectResult]:
        verdicts = iter(self._group.verdicts)
        found = [
            finding
            for each in self._selections.values()
            for finding in each.findings(list(itertools.islice(verdicts, len(each.probes))))
        ]
        absent = {
            **dict.fromkeys(
                self._empty_categories(), (Reason.OBJECT_NOT_FOUND, "waiting for an object to match")
            ),
            **{each: (Reason.KIND_NOT_FOUND, why) for each, why in self._unserved.items()},
        }
        found += [
            ObjectResult(
                each.api_version or "", each.kind, each.namespace or "", each.name or "", "Pending", *words
            )
            for each, words in absent.items()
        ]
        return list(dict.fromkeys(found))  # removes duplicates, as from `all,pods`

    async def _poll(self) -> None:
        """Mark unmet probes to be read again, and start on the targets whose kind is now served."""
        for probe in self._probes:
            if probe.verdict.state != "Met":
                probe.touch()
        if not self._unserved:
            return
        served = await kind_index.discover(self._tools.cluster.client)
        for target, was_missing in list(self._unserved.items()):
            meaning = kinds.find(target, served)
            if not meaning.resources:
                self._miss(target, kinds.explain(target, served))
                continue
            if was_missing:
                await self._await_schema(meaning.resources[0])
            self._begin(target, meaning)

    def _miss(self, target: Target, missing: kinds.Unserved) -> None:
        is_deletion = self._wanted.is_deletion
        if is_deletion and target.has_crd:  # the objects went with their CRD, which is waited for too
            del self._unserved[target]
        # a misspelt kind has no objects, and must not pass for deleted
        elif is_deletion or missing.is_mistake:
            raise Trouble(missing.message)
        else:
            self._unserved[target] = f"waiting for its CRD: {missing.message}"

    async def _await_schema(self, resource: Resource) -> None:
        """Wait briefly for a new kind's OpenAPI schema to be published, which shows typos in a check."""
        catalog = self._tools.cluster.catalog
        for pause in _SCHEMA_PAUSES:
            with contextlib.suppress(ApiError):
                if await catalog.schema(resource) or await catalog.schema(resource, max_age=0):
                    return
            await asyncio.sleep(pause)

    def _begin(self, target: Target, meaning: kinds.Resolved) -> None:
        del self._unserved[target]
        if meaning.passed_over:
            others = ", ".join(each.full_name for each in meaning.passed_over)
            terminal.complain(
                "warning", f"{target.kind} is taken as {meaning.resources[0].full_name}, and not as {others}"
            )
        selections = [self._select(target, each, meaning.is_category) for each in meaning.resources]
        if meaning.is_category:
            self._categories[target] = selections
        self._group = Group(self._probes, _AT_ONCE)

    def _select(self, target: Target, resource: Resource, may_be_empty: bool) -> Selection:
        """Return the selection of a target's objects of one kind.

        Two spellings of one target share a selection.
        """
        wanted = self._wanted
        selectors = self._wanted.selectors
        everywhere = not resource.namespaced or (selectors.all_namespaces and not target.name)
        namespace = "" if everywhere else target.namespace or self._namespace
        key = resource, namespace, target.name, may_be_empty
        if key not in self._selections:
            questions = (
                ProbeSpec(
                    resource.api_version,
                    resource.kind,
                    namespace,
                    target.name,
                    check,
                    fail_when or None,
                    count_removed=True,
                    label_query=selectors.labels or "",
                    field_query=selectors.fields or "",
                    may_be_empty=may_be_empty,
                )
                for check in wanted.checks
                for fail_when in wanted.fail_when or [""]
            )
            probes = [Probe(self._tools, self._tools.cluster.own, each, self._wake) for each in questions]
            self._selections[key] = Selection(resource, probes)
            self._probes += probes
        return self._selections[key]
