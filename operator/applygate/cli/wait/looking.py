"""One look at all that a wait is about. The probes judge; this finds the kinds, and asks them together."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.cli.wait import kinds
from applygate.cli.wait.findings import Finding
from applygate.cli.wait.selection import Selection
from applygate.cli.wait.targets import Selectors, Target
from applygate.kube import kind_index
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import masking, times
from applygate.model.reasons import Reason
from applygate.probes.probe import Probe
from applygate.probes.question import Question
from applygate.probes.together import Group
from applygate.probes.tools import Tools

_AT_ONCE = 32  # reads
# For what no watch tells of: an object that the caller may not watch, and a kind, as few may watch CRDs.
_POLL_SECONDS = 1.0
# A watch that has gone silent, or a server that is down, shows only to a read.
_REREAD_SECONDS = 10.0
_CONFIRM_SECONDS = 0.1
_SCHEMA_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5)


class Wanted(NamedTuple):
    """What to wait for: every check, of every target."""

    targets: Sequence[Target]
    selectors: Selectors
    checks: Sequence[str]
    fail_when: Sequence[str] = ()
    secrets: masking.Secrets | None = None  # those of the files that named the targets

    @property
    def is_deletion(self) -> bool:
        return self.checks[0].strip().lower() == "delete"


class Look(NamedTuple):
    """What one look has found."""

    findings: list[Finding]
    is_met: bool  # all checks held at one time
    is_unconfirmed: bool  # each is met, but they were not seen to hold together
    again_at: float  # when to look again even if nothing has changed

    @property
    def failures(self) -> list[Finding]:
        return [each for each in self.findings if each.state == "Failed"]


class Looker:
    """Keeps the probes of a wait. Its owner calls `look` when woken, and when the last look says."""

    def __init__(self, tools: Tools, wanted: Wanted, namespace: str, wake: Callable[[], None]) -> None:
        self._tools = tools
        self._wanted = wanted
        self._namespace = namespace
        self._wake = wake
        self._unserved = dict.fromkeys(wanted.targets, "")  # each with why; empty before the first look
        self._selections: dict[tuple[object, ...], Selection] = {}
        self._categories: dict[Target, list[Selection]] = {}  # each needs an object of one of its kinds
        self._probes: list[Probe] = []  # those of all selections, in their order
        self._group = Group([])
        self._poll_at = 0.0  # when to ask again for what no watch may tell of

    def close(self) -> None:
        for probe in self._probes:
            probe.close()

    async def look(self) -> Look:
        """Bring all verdicts up to date. Raises Trouble for a kind that is a mistake, and ApiError."""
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

    def _findings(self) -> list[Finding]:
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
            Finding(
                each.api_version or "", each.kind, each.namespace or "", each.name or "", "Pending", *words
            )
            for each, words in absent.items()
        ]
        return list(dict.fromkeys(found))  # as in `all,pods`

    async def _poll(self) -> None:
        """Have what is unmet read again, and start on the targets whose kind is served by now."""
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

    def _miss(self, target: Target, missing: kinds.Missing) -> None:
        is_deletion = self._wanted.is_deletion
        if is_deletion and target.has_crd:  # its objects went with it, and the CRD is waited for too
            del self._unserved[target]
        elif is_deletion or missing.is_mistake:  # a misspelt kind has no objects either
            raise Trouble(missing.message)
        else:
            self._unserved[target] = f"waiting for its CRD: {missing.message}"

    async def _await_schema(self, resource: Resource) -> None:
        """Give a new kind's schema the moment that it takes to be published. It shows a check's typos."""
        catalog = self._tools.cluster.catalog
        for pause in _SCHEMA_PAUSES:
            with contextlib.suppress(ApiError):
                if await catalog.schema(resource) or await catalog.schema(resource, max_age=0):
                    return
            await asyncio.sleep(pause)

    def _begin(self, target: Target, meaning: kinds.Meaning) -> None:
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
        """The selection of a target's objects of one kind. Two spellings of one target share it."""
        wanted = self._wanted
        selectors = self._wanted.selectors
        everywhere = not resource.namespaced or (selectors.all_namespaces and not target.name)
        namespace = "" if everywhere else target.namespace or self._namespace
        key = resource, namespace, target.name, may_be_empty
        if key not in self._selections:
            questions = (
                Question(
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
