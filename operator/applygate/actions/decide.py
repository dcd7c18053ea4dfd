"""Decides what to do with one object, and makes no request. The operator, preflight and `diff` use this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from applygate.actions import adoption
from applygate.actions.actor import Adopt, Interest
from applygate.actions.lists import Lists
from applygate.actions.outcomes import ApplyError
from applygate.kube.errors import ApiError
from applygate.model import fields, names, objects, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.observe import runs
from applygate.observe.cache import Summary
from applygate.plan import annotations, releases, steps

_ADOPT = "To take it over, and remove what the manifest lacks, set spec.adopt (or pass --adopt)"


class Action(StrEnum):
    """What can be done with an object."""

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
    ORPHAN = "release"  # remove our label and keep the object; `diff` prints this as "release"
    MOVE = "move"  # leave it until another set has taken it over
    POSTPONE = "postpone"  # leave it until another set has planned its latest spec
    WAIT_FOR_CONTENTS = "contents"  # leave a Namespace or CRD until the set's objects in it have gone
    WAIT_FOR_USER = "required"  # leave a ConfigMap or Secret until no Pod template of the set requires it
    UNCHECKED = "unchecked"  # in a preview: no dry run is possible until another object exists


class Mode(StrEnum):
    """How far a removal may go."""

    LOOK = "look"  # write nothing, and only forget objects that are gone or not ours
    ORPHAN = "release"
    DELETE = "delete"


@dataclass(frozen=True, slots=True)
class Decision:
    """An action, with its explanation."""

    action: Action
    why: str = ""  # why we wait, or why we orphan an object that has no annotation to that effect
    refused: ApplyError | None = None  # for REFUSE and RECREATE
    error: ApiError | None = None  # the error of the dry run that led to REFUSE, if any


@dataclass(frozen=True, slots=True)
class Attempt:
    """The input for one try at applying an object."""

    step: steps.Step
    cached: Summary | None = None  # what the cache has of the object
    last: ApplyError | None = None  # how the previous try failed
    redo: str = ""  # the `run_id` of a failed Job or Pod that is to run again
    remove_additions: bool = False  # also take out what people have added with kubectl
    # objects waiting to be pruned, which may hold a port or quota that this object needs
    leaving: Sequence[Entry] = ()
    planned: Mapping[ObjectId, steps.Step] = field(default_factory=dict)  # all the objects of the release
    lists: Lists = field(default_factory=Lists)
    # whether the last applied manifest had `replicas: 0`; None if there was none
    had_zero_replicas: bool | None = None
    may_create: bool = True  # False until the inventory has recorded that this Job is being created
    may_have_run: bool = False  # an earlier create got no answer, and the Job's TTL may have passed since


@dataclass(frozen=True, slots=True)
class Removal:
    """The input for one try at removing an object that has left the plan."""

    entry: Entry
    mode: Mode
    final: bool  # the set itself is being deleted
    # For a webhook configuration that is removed early: remove it only if it has a webhook with one of these
    # names.
    only_with: frozenset[str] = frozenset()
    in_turn: bool = False  # every other removal is done or on hold; never true in a preview
    due_since: float = 0.0  # other sets' inventories must have been read since this time
    required_by: ObjectId | None = None  # a workload of the plan whose Pods cannot start without the object
    pod_seconds: float = 0.0  # how long to wait for a workload's Pods to go
    lists: Lists = field(default_factory=Lists)


def run_id(uid: str) -> str:
    """Return the identifier under which the inventory records one run of a Job or Pod."""
    return names.short_hash(uid.encode())


def is_our_run(entry: Entry) -> bool:
    """Return whether an entry is a Job or Pod that we started, and may therefore run again."""
    return entry.id.group_kind in steps.RUN_KINDS and entry.state == "Applied" and not entry.foreign


def without_reading(attempt: Attempt, owner: str) -> Action | None:
    """Return CREATE or UPDATE if the cache shows enough to skip a read. A stale cache causes a conflict."""
    step = attempt.step
    cached = attempt.cached
    if step.if_absent:
        return None
    if cached is None:
        return Action.CREATE if attempt.may_create and not attempt.may_have_run else None
    # A ConfigMap has no defaults, so an update need not look for stale ones in the live object.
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
    """Decide how to apply an object. `holder` is the other set that owns the live object, if any."""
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
    if owner:
        decision = _by_owner(step, live, owner, adopt, action)
    else:
        decision = _without_set(step, live, adopt, action)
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
        is_needless = not has_our_fields and adoption.holds_manifest(live, step)
        return Decision(Action.NOTHING if is_needless else Action.SHARE)
    rivals = ownership.rivals(live)
    # An object that has our fields but has lost our label is still ours: it has drifted.
    if adopt == "Anything" or (not rivals and (is_ours or has_our_fields or adopt == "Untracked")):
        return Decision(action)
    if step.id.group_kind == objects.CRD and not is_ours:
        if adoption.holds_manifest(live, step):
            return Decision(Action.NOTHING)
        advice = f"{_ADOPT}. To use it as it is, annotate the manifest with {names.APPLY}: IfNotPresent"
        return _owned_by_other(
            f"it belongs to {ownership.maker(live)}, and differs from the manifest. {advice}"
        )
    if rivals:
        return _owned_by_rival(rivals[0])
    return _owned_by_other(f"it belongs to {ownership.maker(live)}. {_ADOPT}")


def _without_set(step: steps.Step, live: Json, adopt: Adopt, action: Action) -> Decision:
    """Decide whether `apply` without --set may take this action. Like kubectl, it merges into any object."""
    if ownership.owner(live):
        return _owned_by_other(f"a set has marked it. Apply it with --set, or remove its label {names.OWNER}")
    if adopt == "Anything":
        return Decision(action)
    manifest = step.body
    for rival in ownership.rivals(live):
        # else our own manifest put the label there
        if objects.dig(manifest, "metadata", rival.section, rival.key) is None:
            return _owned_by_rival(rival)
    if action == Action.RERUN and not ownership.is_owned_by(live, ""):
        advice = "To delete it and run the new one, pass --adopt"
        return _owned_by_other(f"it belongs to {ownership.maker(live)}. {advice}")
    return Decision(action)


def _owned_by_rival(rival: ownership.Rival) -> Decision:
    advice = "Remove it there without pruning it, then set spec.adopt (or pass --adopt)"
    return _owned_by_other(f"it belongs to {rival.tool}. {advice}")


def _owned_by_other(message: str) -> Decision:
    return Decision(Action.REFUSE, refused=ApplyError(Reason.OWNED_BY_OTHER, message))


def must_rerun(step: steps.Step, live: Json, redo: str = "") -> bool:
    """Return whether a live Job or Pod is to be replaced.

    That is a run of an earlier release, the failed run that `redo` names, or a server Pod that was stopped.
    """
    if (redo and redo == run_id(live["metadata"]["uid"])) or runs.is_stopped_server(step, live):
        return True
    return step.rerun and not releases.has_run(
        objects.annotations(live).get(names.RELEASE), step.release_marks
    )


def may_recreate(step: steps.Step, refused: ApplyError) -> bool:
    """Return whether recreating the object would get past the error, and the manifest allows that."""
    return refused.recreatable and step.on_immutable != "Fail" and not step.keep


def for_refused_update(step: steps.Step, live: Json, refused: ApplyError, owner: str) -> Decision:
    """Choose between RECREATE and REFUSE for an update that the server has rejected."""
    if not may_recreate(step, refused):
        return Decision(Action.REFUSE, refused=refused)
    if not ownership.is_owned_by(live, owner):
        applier = "this set" if owner else "`applygate apply`"
        return not_recreated(refused, f"{applier} has never applied it: adopt it unchanged first")
    if other := ownership.other_owner(live):
        return not_recreated(refused, f"it now belongs to {other}")
    # A keep annotation that only our last manifest set does not count, since the new manifest decides.
    ours = [names.field_manager(owner)]
    marks = {
        key: value
        for key, value in _keep_marks(live).items()
        if fields.owners(live, ("metadata", "annotations", key)) != ours
    }
    if annotations.is_kept(step.id, marks | objects.annotations(step.body)):
        return not_recreated(refused, "the live object has a mark against deletion")
    return Decision(Action.RECREATE, refused=refused)


def not_recreated(refused: ApplyError, why: str) -> Decision:
    """Refuse an update whose manifest asks for recreation, with the reason why the object must stay."""
    message = f"{refused.message}. It is not recreated, as {why}"
    return Decision(Action.REFUSE, refused=replace(refused, message=message, recreatable=False))


def is_kept(entry: Entry, live: Json) -> bool:
    """Return whether an object must not be pruned, according to its last manifest or its live metadata."""
    return entry.keep or is_marked_to_keep(entry.id, live)


def is_marked_to_keep(id_: ObjectId, live: Json) -> bool:
    """Return whether the live object's metadata, or the default for the kind of `id_`, forbids deletion."""
    is_marked = annotations.is_kept(id_, _keep_marks(live)) or annotations.has_misplaced_keep_mark(live)
    return is_marked or bool(ownership.rivals(live))


def _keep_marks(live: Json) -> dict[str, str]:
    """Return the metadata that can forbid deletion. Flux reads labels too, but no label may allow a prune."""
    labels = {key: value for key, value in objects.labels(live).items() if key != names.PRUNE}
    return labels | objects.annotations(live)


def for_interest(interest: Interest) -> Decision:
    """Decide what to do instead of pruning an object that another set uses, or may be about to."""
    if interest.is_certain:
        return Decision(Action.ORPHAN, f"{interest.key.title} relies on it")
    return Decision(
        Action.POSTPONE, f"it may be moving to {interest.key.title}, whose spec is not planned yet"
    )


def for_removal(removal: Removal, live: Json | None, *, owner: str, taker: names.Key | None) -> Decision:
    """Decide what to do with an object that has left the plan. `taker` is a set waiting to take it over."""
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
