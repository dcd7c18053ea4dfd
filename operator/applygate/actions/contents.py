"""Protects what a deletion would take along: the contents of a Namespace or CRD, and owned volume claims."""

from collections.abc import Callable

from applygate.actions import decide, lists
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Decision, Removal
from applygate.actions.lists import Lists
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects, ownership, text
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps


async def instead_of_prune(actor: Actor, removal: Removal) -> Decision | None:
    """Return a decision not to delete a Namespace or CRD, if it holds objects that must stay.

    Raises ApiError if its contents cannot be listed.
    """
    id_ = removal.entry.id
    if id_.group_kind not in (objects.NAMESPACE, objects.CRD):
        return None
    reader = actor.cluster.reader_for(actor.account, id_.name if id_.group_kind == objects.NAMESPACE else "")
    errors: list[ApiError] = []
    places = await kinds_inside(actor, id_, errors.append)

    def is_ours_or_stays(body: Json) -> bool:
        is_ours = _is_applied(body) and ownership.owner(body) == actor.owner
        return is_ours or _must_stay(actor, removal, body)

    listed, failed = await lists.list_kinds(reader, places, "", is_ours_or_stays)
    errors += failed
    found = [body for _, body in listed if _must_stay(actor, removal, body)]
    lasting = [body for body in found if not _is_on_its_way_out(actor, body)]
    if not removal.in_turn:  # a preview still sees our objects that a real run would have orphaned by now
        for _, body in listed:
            if body in found:
                continue
            if ownership.other_owner(body) or await owned_claim(actor, body, removal.lists):
                lasting.append(body)
    if lasting or (found and removal.final):
        return Decision(Action.ORPHAN, f"it holds {_named(actor, lasting or found)}")
    if errors:
        raise ApiError(errors[0].code, f"what it holds cannot be listed: {errors[0].message}")
    return Decision(Action.WAIT_FOR_CONTENTS, f"it holds {_named(actor, found)}") if found else None


async def owned_claim(actor: Actor, live: Json, lists: Lists) -> ObjectId | None:
    """Return a PersistentVolumeClaim that the garbage collector would delete along with a custom resource.

    Raises ApiError if the claims or their owners cannot be listed.
    """
    id_ = objects.identify(live)
    uid = live["metadata"]["uid"]
    may_lose_data = objects.annotations(live).get(names.PRUNE) == "Always"
    if may_lose_data or not objects.is_custom(id_.group) or id_.group == names.GROUP:
        return None
    reader = actor.cluster.reader_for(actor.account, id_.namespace)

    async def is_owned(dependent: Json, seen: set[str]) -> bool:
        for reference in dependent["metadata"].get("ownerReferences") or ():
            if reference["uid"] == uid:
                return True
            # A claim that a Pod owns is scratch space, which is deleted at every rollout anyway.
            if reference["uid"] in seen or (reference["apiVersion"], reference["kind"]) == ("v1", "Pod"):
                continue
            seen.add(reference["uid"])
            resource = await actor.cluster.catalog.resolve_any(reference["apiVersion"], reference["kind"])
            if resource is None:
                continue
            namespace = dependent["metadata"].get("namespace", "") if resource.namespaced else ""
            for owner in await lists.get(reader, resource, namespace, metadata_only=True):
                if owner["metadata"]["uid"] == reference["uid"] and await is_owned(owner, seen):
                    return True
        return False

    try:
        for claim in await lists.get(reader, resources.CLAIMS, id_.namespace, metadata_only=True):
            if await is_owned(claim, set()):
                return objects.identify(claim)
    except ApiError as error:
        way_out = f"To delete it anyway, annotate it with {names.PRUNE}: Always"
        message = f"there is no telling whether it owns a PersistentVolumeClaim: {error.message}. {way_out}"
        raise ApiError(error.code, message) from None
    return None


async def kinds_inside(
    actor: Actor, id_: ObjectId, on_failure: Callable[[ApiError], None]
) -> list[tuple[Resource, str]]:
    """Return each kind and namespace to list in order to find the contents of a Namespace or CRD."""
    catalog = actor.cluster.catalog
    if id_.group_kind == objects.NAMESPACE:
        kinds = await catalog.all_kinds(on_failure)
        return [(each, id_.name) for each in kinds if each.namespaced and each.kind != "Event"]
    plural, _, group = id_.name.partition(".")
    served = [each for each in await catalog.all_kinds(on_failure, only=group) if each.plural == plural]
    if not served:
        on_failure(ApiError(422, "none of its versions is served"))
    return [(each, "") for each in served]


def is_copy_or_going(body: Json) -> bool:
    """Return whether an object's marks do not count: it is being deleted, or they are its owner's."""
    metadata = body["metadata"]
    # Controllers copy labels and annotations to what they create, as from a Deployment to its ReplicaSet.
    is_copy = steps.is_built_in(objects.identify(body).group) and metadata.get("ownerReferences")
    return bool(is_copy) or "deletionTimestamp" in metadata


def _must_stay(actor: Actor, removal: Removal, body: Json) -> bool:
    """Return whether an object must survive: it is marked to be kept, is another set's, or is a set."""
    id_ = objects.identify(body)
    if is_copy_or_going(body):
        return False
    if id_.group_kind == (names.GROUP, names.SET_KIND) and ownership.owner(body) != actor.owner:
        return True
    if names.INVENTORY in objects.labels(body):
        our_inventory = actor.key.namespace, names.INVENTORY_PREFIX + actor.key.name
        return not (removal.final and (id_.namespace, id_.name) == our_inventory)
    if _is_applied(body) and ownership.owner(body) != actor.owner:
        return True
    # Kinds that hold data are kept by default only if a set applied the object. For the rest, `prune: Always`
    # on the Namespace or CRD is consent enough.
    was_ours = _is_applied(body) or any(
        each.get("manager") == managers.RELEASED for each in managers.entries(body)
    )
    if was_ours and not _is_applied(body):
        return True
    is_kept = decide.is_marked_to_keep(id_ if was_ours else id_._replace(kind=""), body)
    return is_kept or ownership.suspension(body) is not None or (was_ours and removal.in_turn)


def _is_applied(body: Json) -> bool:
    """Return whether a set applied the object. The label alone may be a copy, as on a Service's Endpoints."""
    owner = ownership.owner(body)
    return bool(owner and fields.applied_entry(body, names.field_manager(owner)))


def _is_on_its_way_out(actor: Actor, body: Json) -> bool:
    """Return whether the object is ours, and only a suspension or a move to another set delays its prune."""
    return ownership.owner(body) == actor.owner and not decide.is_marked_to_keep(objects.identify(body), body)


def _named(actor: Actor, bodies: list[Json]) -> str:
    """Name the objects that are the set's own or in its namespace. A tenant must not learn of others."""
    ids = [(objects.identify(body), ownership.owner(body)) for body in bodies]
    known = sorted(
        str(id_) for id_, owner in ids if owner == actor.owner or id_.namespace == actor.key.namespace
    )
    return f"{text.some(known, 3, ', ') or 'objects'}, which must stay"
