"""`delete -f`: deletes the objects that files name, unless they or their contents must stay."""

import asyncio
import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from applygate.actions import contents, decide, lists, messages, writes
from applygate.actions.actor import Actor
from applygate.cli import exits, options, terminal
from applygate.cli.apply import connection
from applygate.cli.apply.connection import Session
from applygate.engine import removals
from applygate.kube import kind_index
from applygate.kube.access import WriteOptions
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import limiter, names, objects, ownership, text
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.plan import annotations, ordering, other_tools
from applygate.render import placing, targets
from applygate.render.manifests import Manifest

_POLL = Backoff(0.05, 1.0, jitter=0)


class Wanted(NamedTuple):
    """The flags of `delete -f`."""

    propagation: str
    grace_seconds: int | None
    ignore_not_found: bool
    wait: bool
    dry_run: options.DryRun
    seconds: float
    as_json: bool


@dataclasses.dataclass
class _Target:
    """One object of the files, and what has become of it."""

    id: ObjectId
    manifest: Manifest
    resource: Resource | None  # None if the kind is not served
    uid: str = ""
    state: str = "Pending"
    message: str = "its turn has not come"


async def delete(where: options.Where, manifests: Sequence[Manifest], wanted: Wanted) -> int:
    """Delete the objects, print what became of each, and return the exit code."""
    writing = WriteOptions(grace_seconds=wanted.grace_seconds)
    async with connection.connect(where, None, wanted.seconds, writing) as session:
        found = await _targets(session, manifests)
        deletion = _Deletion(session, wanted, found)
        try:
            async with asyncio.timeout(wanted.seconds):
                await deletion.run()
        except TimeoutError:
            terminal.complain("error", "time is out")
    good_states = {"Deleted"}
    if wanted.ignore_not_found:
        good_states.add("NotFound")
    if not deletion.waits:
        good_states.add("Deleting")
    failed = [each for each in found if each.state not in good_states]
    for each in failed:
        terminal.complain("error", f"{each.id}: {each.message}")
    if wanted.as_json:
        listed = [each.id._asdict() | {"state": each.state, "message": each.message} for each in found]
        terminal.emit_json({"objects": listed, "dryRun": wanted.dry_run.value, "succeeded": not failed})
    elif not found:
        terminal.say("There is no object to delete")
    return exits.NO if failed else 0


async def _targets(session: Session, manifests: Sequence[Manifest]) -> list[_Target]:
    """Return each object once. Raises Trouble for an object outside the namespace of -n."""
    found: dict[ObjectId, _Target] = {}
    for manifest in manifests:
        body = manifest.body
        if other_tools.why_left_out(body):
            continue
        resource = await session.cluster.catalog.resolve_any(body["apiVersion"], body["kind"])
        namespaced = (lambda *_: resource.namespaced) if resource else targets.presumed_namespaced  # noqa: B023
        (placed,) = placing.place([other_tools.translate(manifest)], session.key.namespace, namespaced)
        id_ = objects.identify(placed.body)
        if session.has_explicit_namespace and id_.namespace not in ("", session.key.namespace):
            raise exits.Trouble(f"-n names the namespace {session.key.namespace}, but the files have {id_}")
        found.setdefault(id_, _Target(id_, placed, resource))
    for warning in other_tools.warnings(manifests):
        terminal.complain("warning", warning)
    return list(found.values())


def _in_turns(found: Sequence[_Target]) -> list[list[_Target]]:
    """Group the objects in the order in which a set would delete them."""
    bodies = {each.id: each.manifest.body for each in found}
    rules = {}
    for each in found:
        read = annotations.read(each.manifest, each.id, event="Install")
        rules[each.id] = dataclasses.replace(read, depends_on=tuple(filter(bodies.get, read.depends_on)))
    plurals = {each.id.group_kind: each.resource.plural for each in found if each.resource}
    orders, _ = ordering.arrange(bodies, rules, plurals)
    groups = {id_.name.partition(".")[2] for id_ in bodies if id_.group_kind == objects.CRD}
    turns = {id_: removals.deletion_rank(Entry(id_, "", order=orders[id_]), groups) for id_ in bodies}
    ordered = sorted(found, key=lambda each: turns[each.id], reverse=True)
    return [list(group) for _, group in itertools.groupby(ordered, lambda each: turns[each.id])]


def why_it_stays(body: Json) -> str | None:
    """Say why a manifest or a live object must not be deleted, or return None."""
    if ownership.owner(body):
        owner = objects.annotations(body).get(names.OWNER_NAME, "of its label")
        return f"belongs to the set {owner}. Remove it from the set, or delete the set"
    if names.INVENTORY in objects.labels(body):
        return "is the inventory of a set. Use `applygate delete --set`"
    if rivals := ownership.rivals(body):
        return f"belongs to {rivals[0].tool}. Remove it there"
    if ownership.suspension(body) is not None:
        return f"has the annotation {names.SUSPEND}"
    # With no kind, only a mark counts: whoever names a Namespace or a volume claim means to delete it.
    if decide.is_marked_to_keep(objects.identify(body)._replace(kind=""), body):
        return f"has a mark to keep it. To overrule the mark, annotate it with {names.PRUNE}: Always"
    return None


class _Deletion:
    """One run of `delete -f`."""

    def __init__(self, session: Session, wanted: Wanted, found: Sequence[_Target]) -> None:
        self._actor = Actor(session.cluster, session.claims(), session.key, session.cluster.own)
        self._account = session.cluster.own
        self._wanted = wanted
        self._found = found
        self._is_dry = wanted.dry_run != options.DryRun.none
        self.waits = wanted.wait and not self._is_dry

    async def run(self) -> None:
        """Delete group after group. Each waits for the last, whose finalizers may need a later controller."""
        turns = _in_turns(self._found)
        # Read all first: an object that goes along with an earlier one has not been missing.
        await limiter.map_concurrently(self._find, self._found)
        for group in turns:
            await limiter.map_concurrently(self._delete, [each for each in group if each.state == "Pending"])
            for polls in itertools.count():
                going = [each for each in group if each.state == "Deleting"]
                if not (going and self.waits):
                    break
                await asyncio.sleep(_POLL.pause(polls))
                await limiter.map_concurrently(self._look_again, going)

    async def _read(self, target: _Target) -> Json | None:
        """Read the object's metadata. Another object that has since taken its name counts as absent."""
        assert target.resource
        live = await self._account.get_strictly(
            target.resource, target.id.namespace, target.id.name, metadata_only=True
        )
        if live is None or target.uid not in ("", live["metadata"].get("uid")):
            return None
        return target.resource.typed(live)

    async def _find(self, target: _Target) -> None:
        try:
            if target.resource is None:
                self._note(target, "NotFound", "not found, as the server does not serve its kind")
            elif live := await self._read(target):
                target.uid = live["metadata"].get("uid", "")
            else:
                self._note(target, "NotFound", "not found. --ignore-not-found accepts that")
        except ApiError as error:
            self._note(target, "Failed", error.message)

    async def _delete(self, target: _Target) -> None:
        async def act(live: Json | None) -> None:
            assert target.resource
            if live is None:
                self._note(target, "Deleted")
                return
            if why := await self._why_refused(target, live):
                self._note(target, "Refused", f"not deleted, as it {why}")
                return
            if self._wanted.dry_run != options.DryRun.client:
                await self._account.delete(target.resource, live, self._wanted.propagation, self._is_dry)
            if self._is_dry:
                self._note(target, "Deleted")
            else:
                self._note(target, "Deleting", "is being deleted")
                await self._look_again(target)

        try:
            await writes.retry_on_conflict(lambda: self._read(target), act)
        except ApiError as error:
            if error.code == 404 and error.details.get("name") == target.id.name:
                self._note(target, "Deleted")
            else:
                why = messages.refused_removal(self._account, None, Entry(target.id, ""), error)
                self._note(target, "Failed", why)

    async def _look_again(self, target: _Target) -> None:
        try:
            live = await self._read(target)
        except ApiError as error:
            if error.code == 404:
                await self._switch_api_version(target)
            elif error.code in (401, 403):
                self._note(target, "Failed", f"is being deleted, and cannot be read: {error.message}")
            return
        if live is None:
            self._note(target, "Deleted")
        elif finalizers := live["metadata"].get("finalizers"):
            self._note(target, "Deleting", f"is being deleted; it has the finalizers {', '.join(finalizers)}")

    async def _switch_api_version(self, target: _Target) -> None:
        """Switch to an API version that is still served. If there is none, the object has gone too."""
        assert target.resource
        with contextlib.suppress(ApiError):  # the next look tries again
            if served := await kind_index.served_version(self._account.client, target.resource):
                target.resource = served
            else:
                self._note(target, "Deleted")

    async def _why_refused(self, target: _Target, live: Json) -> str | None:
        """Say why the object must stay, or what must stay inside a Namespace or CRD."""
        if why := why_it_stays(live):
            return why
        if objects.annotations(live).get(names.PRUNE) != "Always" and (
            why := why_it_stays(target.manifest.body)
        ):
            return why
        if target.id.group_kind not in (objects.NAMESPACE, objects.CRD):
            return None
        going = {each.uid for each in self._found if each.state in ("Deleting", "Deleted")}
        refused = {each.uid for each in self._found if each.state == "Refused"}

        def stays(body: Json) -> bool:
            uid = body["metadata"].get("uid")
            if uid in going or contents.is_copy_or_going(body):
                return False
            is_set = objects.identify(body).group_kind == (names.GROUP, names.SET_KIND)
            return is_set or uid in refused or bool(why_it_stays(body))

        errors: list[ApiError] = []
        places = await contents.kinds_inside(self._actor, target.id, errors.append)
        held, failed = await lists.list_kinds(self._account, places, "", stays)
        if held:
            inside = sorted(str(objects.identify(body)) for _, body in held)
            return f"holds what a set owns or a mark keeps: {text.some(inside, 3, ', ')}"
        errors += failed
        if errors:
            return f"may hold objects that must stay: {errors[0].message}. `kubectl delete` does not look"
        return None

    def _note(self, target: _Target, state: str, message: str = "deleted") -> None:
        """Record what has become of an object, and print good news at once."""
        is_news = target.message != message
        target.state = state
        target.message = message
        is_shown = state == "Deleted" or (state == "Deleting" and (not self.waits or "finalizers" in message))
        if is_news and is_shown and not self._wanted.as_json:
            dry = f" ({self._wanted.dry_run} dry run)" if self._is_dry else ""
            terminal.say(f"{target.id} {target.message}{dry}")
