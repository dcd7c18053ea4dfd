"""What to do with one object. The operator, preflight and `diff` all follow these decisions. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from applygate.actions import sharing
from applygate.actions.actor import Adopt, Interest
from applygate.actions.lists import Lists
from applygate.actions.outcomes import Refused
from applygate.kube.errors import ApiError
from applygate.model import fields, names, objects, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.observe.cache import Summary
from applygate.plan import annotations, releases, steps

_ADOPT = "To take it over, and remove what the manifest lacks, set spec.adopt (or pass --adopt)"


class Action(StrEnum):
    """What can become of an object."""

    CREATE = "create"
    UPDATE = "update"
    SHARE = "share"  # add our fields to an object that stays someone else's
    RECREATE = "recreate"  # delete it because of an immutable field, and create it again
    RERUN = "rerun"  # delete a Job or Pod, and create it again
    AWAIT_DELETION = "await"  # it is being deleted already
    NOTHING = "same"
    HOLD = "held"  # leave it as it is, although it differs
    REFUSE = "refused"
    PRUNE = "prune"
    ORPHAN = "release"  # take our marks off, and leave it; users know this as releasing it
    MOVE = "move"  # leave it until another set has taken it
    POSTPONE = "postpone"  # leave it until another set has planned its latest change
    WAIT_FOR_CONTENTS = "contents"  # leave a Namespace or CRD until the set's objects in it have gone
    WAIT_FOR_USER = "required"  # leave a ConfigMap or Secret until no Pod template of the set requires it
    UNCHECKED = "unchecked"  # for a preview alone: what it needs for a dry run is not there yet


class Mode(StrEnum):
    """How far a removal may go."""

    LOOK = "look"  # write nothing: only forget what is not there, or not ours
    ORPHAN = "release"
    DELETE = "delete"


@dataclass(frozen=True, slots=True)
class Decision:
    """An action, and what there is to say about it."""

    action: Action
    why: str = ""  # for what waits, and for an ORPHAN that the object's own marks do not explain
    refused: Refused | None = None  # for REFUSE and RECREATE
    error: ApiError | None = None  # the dry run's, where one led to REFUSE


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at applying a step."""

    step: steps.Step
    cached: Summary | None = None  # what the cache has of the object
    last: Refused | None = None  # how the try before it failed
    redo: str = ""  # the `run_id` of a failed Job or Pod that is to run again
    remove_additions: bool = False  # also take out what people have added with kubectl
    leaving: Sequence[Entry] = ()  # what waits to be pruned, and may hold something that this object needs
    planned: Mapping[ObjectId, steps.Step] = field(default_factory=dict)  # all the objects of the release
    lists: Lists = field(default_factory=Lists)
    had_zero_replicas: bool | None = None  # of the manifest that was last applied, if there was one
    may_create: bool = True  # otherwise the inventory must first record that this Job is being created
    may_have_run: bool = False  # an earlier create got no answer, and the Job's TTL may have passed since


@dataclass(frozen=True, slots=True)
class Removal:
    """One try at removing an object that has left the plan."""

    entry: Entry
    mode: Mode
    final: bool  # the owner itself is being deleted
    # For a webhook configuration ahead of its turn: it goes only if it has a webhook of one of these names.
    only_with: frozenset[str] = frozenset()
    in_turn: bool = False  # all else that has left the plan is gone or held, as it is not for a preview
    due_since: float = 0.0  # what other owners want is read no earlier than this
    required_by: ObjectId | None = None  # a workload of the plan whose Pods cannot start without the object
    pod_seconds: float = 0.0  # how long to wait for a workload's Pods to go
    lists: Lists = field(default_factory=Lists)


def run_id(uid: str) -> str:
    """Names one run of a Job or Pod in the inventory."""
    return names.short_hash(uid.encode())


def is_our_run(entry: Entry) -> bool:
    """Whether an entry is of a Job or Pod that we have started, and so may run again."""
    return entry.id.group_kind in steps.RUN_KINDS and entry.state == "Applied" and not entry.foreign


def without_reading(attempt: Attempt, owner: str) -> Action | None:
    """CREATE or UPDATE if the cache shows enough, which saves a read. The write's condition checks it."""
    step = attempt.step
    cached = attempt.cached
    if step.if_absent:
        return None
    if cached is None:
        return Action.CREATE if attempt.may_create and not attempt.may_have_run else None
    # A ConfigMap has no defaults, so there is nothing for an apply to leave behind.
    needs_live = (
        step.id.group_kind != objects.CONFIG_MAP
        or step.ignore
        or (attempt.remove_additions and cached.by_hand)
    )
    known = owner and cached.owner == owner and cached.writable and cached.version
    return Action.UPDATE if known and not needs_live else None


def for_apply(
    attempt: Attempt, live: Json | None, *, owner: str, adopt: Adopt, holder: names.Key | None
) -> Decision:
    """What to do for a step, given its live object and the other set that holds it, if one does."""
    step = attempt.step
    if live is None:
        return Decision(Action.CREATE)
    if "deletionTimestamp" in live["metadata"]:
        return Decision(Action.AWAIT_DELETION)
    if step.if_absent and not (attempt.redo and ownership.is_owned_by(live, owner)):
        return Decision(Action.NOTHING)
    if holder:
        return _owned_by_other(f"it belongs to {holder.title}. Remove it from one of the two")
    action = Action.RERUN if must_rerun(step, live, attempt.redo) else Action.UPDATE
    decision = (
        _by_owner(step, live, owner, adopt, action) if owner else _without_set(step, live, adopt, action)
    )
    suspension = ownership.suspension(live)
    is_suspended = suspension is not None and suspension != ownership.suspension(step.body)
    if is_suspended and decision.action not in (Action.REFUSE, Action.NOTHING):
        return Decision(Action.HOLD, f"{names.SUSPEND}: {suspension}")
    return decision


def _by_owner(step: steps.Step, live: Json, owner: str, adopt: Adopt, action: Action) -> Decision:
    """Decide whether a set may take this action on an object that no other set claims."""
    is_ours = (
        ownership.owner(live) == owner or ownership.was_left_by_a_set(live) or ownership.is_remnant(live)
    )
    has_our_fields = fields.applied_entry(live, names.field_manager(owner)) is not None
    if not is_ours and ownership.is_shareable(step.id):
        is_needless = not has_our_fields and sharing.holds_manifest(live, step)
        return Decision(Action.NOTHING if is_needless else Action.SHARE)
    rivals = ownership.rivals(live)
    # With our fields and without our label, the object has only drifted.
    if adopt == "Anything" or (not rivals and (is_ours or has_our_fields or adopt == "Untracked")):
        return Decision(action)
    if step.id.group_kind == objects.CRD and not is_ours:
        if sharing.holds_manifest(live, step):
            return Decision(Action.NOTHING)
        way_out = f"{_ADOPT}. To use it as it is, annotate the manifest with {names.APPLY}: IfNotPresent"
        return _owned_by_other(
            f"it belongs to {ownership.maker(live)}, and differs from the manifest. {way_out}"
        )
    return (
        _owned_by_rival(rivals[0])
        if rivals
        else _owned_by_other(f"it belongs to {ownership.maker(live)}. {_ADOPT}")
    )


def _without_set(step: steps.Step, live: Json, adopt: Adopt, action: Action) -> Decision:
    """Decide whether `apply` without --set may take this action. Like kubectl, it merges into any object."""
    if ownership.owner(live):
        return _owned_by_other(f"a set has marked it. Apply it with --set, or remove its label {names.OWNER}")
    if adopt == "Anything":
        return Decision(action)
    manifest = step.body
    for rival in ownership.rivals(live):
        if objects.dig(manifest, "metadata", rival.section, rival.key) is None:  # else it is only our text
            return _owned_by_rival(rival)
    if action == Action.RERUN and not ownership.is_owned_by(live, ""):
        way_out = "To delete it and run the new one, pass --adopt"
        return _owned_by_other(f"it belongs to {ownership.maker(live)}. {way_out}")
    return Decision(action)


def _owned_by_rival(rival: ownership.Rival) -> Decision:
    way_out = "Remove it there without pruning it, then set spec.adopt (or pass --adopt)"
    return _owned_by_other(f"it belongs to {rival.tool}. {way_out}")


def _owned_by_other(message: str) -> Decision:
    return Decision(Action.REFUSE, refused=Refused(Reason.OWNED_BY_OTHER, message))


def must_rerun(step: steps.Step, live: Json, redo: str = "") -> bool:
    """Whether a live Job or Pod is an earlier release's run, or the failed run that is to be repeated."""
    if redo and redo == run_id(live["metadata"]["uid"]):
        return True
    return step.rerun and not releases.has_run(
        objects.annotations(live).get(names.RELEASE), step.release_marks
    )


def may_recreate(step: steps.Step, refused: Refused) -> bool:
    """Whether the manifest allows a deletion to get past this refusal, and one would."""
    return refused.recreatable and step.on_immutable != "Fail" and not step.keep


def for_refused_update(step: steps.Step, live: Json, refused: Refused, owner: str) -> Decision:
    """RECREATE or REFUSE, for an update that the server has refused."""
    if not may_recreate(step, refused):
        return Decision(Action.REFUSE, refused=refused)
    if not ownership.is_owned_by(live, owner):
        applier = "this set" if owner else "`applygate apply`"
        return not_recreated(refused, f"{applier} has never applied it: adopt it unchanged first")
    if other := ownership.other_owner(live):
        return not_recreated(refused, f"it now belongs to {other}")
    # A mark that our own last manifest set is void, because this one has dropped it.
    ours = [names.field_manager(owner)]
    marks = {
        key: value
        for key, value in _keep_marks(live).items()
        if fields.owners(live, ("metadata", "annotations", key)) != ours
    }
    if annotations.is_kept(step.id, marks | objects.annotations(step.body)):
        return not_recreated(refused, "the live object has a mark against deletion")
    return Decision(Action.RECREATE, refused=refused)


def not_recreated(refused: Refused, why: str) -> Decision:
    """Refuse an update whose object may not be deleted, although its manifest asks for that."""
    message = f"{refused.message}. It is not recreated, as {why}"
    return Decision(Action.REFUSE, refused=replace(refused, message=message, recreatable=False))


def is_kept(entry: Entry, live: Json) -> bool:
    """Whether an object must outlive its place in the plan, by its last manifest or by its live marks."""
    return entry.keep or is_marked_to_keep(entry.id, live)


def is_marked_to_keep(id_: ObjectId, live: Json) -> bool:
    """Whether the marks on a live object, or else the kind of `id_`, forbid its deletion."""
    is_marked = annotations.is_kept(id_, _keep_marks(live)) or annotations.has_misplaced_keep_mark(live)
    return is_marked or bool(ownership.rivals(live))


def _keep_marks(live: Json) -> dict[str, str]:
    """Where a mark against deletion may be. Flux reads its own from the labels too; no label lifts one."""
    return {
        key: value for key, value in objects.labels(live).items() if key != names.PRUNE
    } | objects.annotations(live)


def for_interest(interest: Interest) -> Decision:
    """What to do in place of a prune, with an object that another set relies on, or may come to want."""
    if interest.is_certain:
        return Decision(Action.ORPHAN, f"{interest.key.title} relies on it")
    return Decision(
        Action.POSTPONE, f"it may be moving to {interest.key.title}, whose spec is not planned yet"
    )


def for_removal(removal: Removal, live: Json | None, *, owner: str, taker: names.Key | None) -> Decision:
    """What to do with an object that has left the plan, given the other set that would take it, if any."""
    if live is None or ownership.owner(live) != owner:
        return Decision(Action.NOTHING)
    if "deletionTimestamp" in live["metadata"]:
        return Decision(Action.AWAIT_DELETION)
    if removal.mode == Mode.LOOK:
        return Decision(Action.HOLD)
    if (suspension := ownership.suspension(live)) is not None:
        return Decision(Action.HOLD, f"{names.SUSPEND}: {suspension}")
    if removal.mode == Mode.ORPHAN or is_kept(removal.entry, live) or (taker and removal.final):
        return Decision(Action.ORPHAN)
    if other := ownership.other_owner(live):
        return Decision(Action.ORPHAN, f"it belongs to {other}")
    if taker:
        return Decision(Action.MOVE, f"moving to {taker.title}")
    if removal.required_by:
        return Decision(Action.WAIT_FOR_USER, f"it stays while the Pods of {removal.required_by} require it")
    return Decision(Action.PRUNE)
