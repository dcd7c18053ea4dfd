"""Turns rendered objects into a plan: adds our labels and annotations, reads each object's rules, and orders
them.
"""

import base64
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from applygate.checks.health import overrides
from applygate.model import fields, manifestset, masking, names, objects
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.plan import (
    annotations,
    autoscalers,
    exports,
    hook_needs,
    hooks,
    ordering,
    releases,
    restarts,
    steps,
    validating,
)
from applygate.render import targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest

_GATE = (names.GROUP, names.GATE_KIND)
# A CRD is of no use until it is served, and the purpose of a gate is to be waited for.
_AWAITED_HOOKS = {*steps.RUN_KINDS, objects.CRD, _GATE}
# An exported object has these fields, which would make the apply conditional or invalid.
_EXPORTED = ("resourceVersion", "uid", "managedFields", "generation", "selfLink", "deletionTimestamp")


@dataclass(frozen=True)
class Stamp:
    """The set and the release that a plan is for, which are written into the plan's objects."""

    key: names.Key
    release: str  # from `Release.mark`
    requested_at: str | None
    event: hooks.Event | None = None
    is_first: bool = False  # no earlier release of the set has succeeded


def make(
    manifests: Sequence[Manifest],
    spec: manifestset.Spec,
    stamp: Stamp,
    plurals: Mapping[tuple[str, str], str],
    left_out: frozenset[ObjectId] = frozenset(),
    health_rules: Sequence[overrides.HealthRule] = (),
    signed: Mapping[ObjectId, str] | None = None,
    missing: Collection[ObjectId] = (),
) -> steps.Plan:
    """Turn manifests that have their namespaces into a plan.

    `plurals` has the resource name of each known kind. `left_out` are the objects of the sources that are not
    to be applied, and that nothing waits for. `signed` has the versions of the Secrets for `restart-on`.
    `missing` comes from `hook_needs.missing`.
    """
    validating.check_expressions(spec)
    written = [*spec.health_checks, *(rule.written for rule in health_rules)]
    defined = _names_in_crds(manifests) if written else {}
    checks = [(overrides.TargetMatcher(overrides.with_kinds(each, defined).target), each) for each in written]
    ignores = [_matcher(each.target) for each in spec.drift.ignore]
    enabled = hooks.enabled_by(spec.helm_hooks)
    due = {objects.identify(each.manifest.body): each for each in hooks.due(manifests, stamp.event, enabled)}
    # A set whose objects already existed counts as installed, but may lack what an install hook would create.
    if_missing = set()
    if stamp.is_first and stamp.event == "Upgrade":
        for hook in hooks.install_only(manifests):
            if (id_ := objects.identify(hook.manifest.body)) not in due:
                due[id_] = hook
                if_missing.add(id_)
    bodies = {id_: each.manifest.body for id_, each in due.items()}
    not_due = frozenset(objects.identify(each.body) for each in manifests).difference(due)
    absent = left_out | not_due
    asked = {
        id_: _with_needs(annotations.read(manifest, id_, phase, stamp.event), id_, bodies, absent)
        for id_, (manifest, phase) in due.items()
    }
    warnings: list[str] = []
    orders, needs = ordering.arrange(bodies, asked, plurals)
    late = hook_needs.late(bodies, orders)
    # The plan of a deletion holds only hooks, so none of its objects serves a running release.
    if early := late if stamp.event in hooks.DELETE_EVENTS else missing:
        moved, warnings = hook_needs.moved_forward(asked, late, early)
        orders, needs = ordering.arrange(bodies, moved, plurals)
    depended_on = {need for rules in asked.values() for need in rules.depends_on}
    owner = names.owner_value(stamp.key)
    from_files = isinstance(stamp.key, names.CommandKey)
    account = (spec.service_account_name or "").encode()
    scaled = autoscalers.scaled(bodies.values())
    versions = restarts.Versions(bodies, signed or {})
    # Many steps have the same dependencies. Sharing one tuple saves memory, and lets the engine check it
    # once.
    shared: dict[tuple[ObjectId, ...], tuple[ObjectId, ...]] = {}

    @functools.cache
    def ignored_by(rules: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(path for rule in rules for path in spec.drift.ignore[rule].paths)

    @functools.cache
    def public_release() -> str:
        return _public_release(manifests, spec, stamp)

    planned: dict[ObjectId, steps.Step] = {}
    for id_ in sorted(due, key=lambda each: (orders[each], steps.tier(each))):
        manifest = due[id_].manifest
        rules = asked[id_]
        body = _normalised(manifest.body, id_)
        if configs := restarts.configs(id_, bodies) if rules.restart_on_config else ():
            body = restarts.marked(body, configs, versions)
        warnings += hooks.repeat_warning(id_, manifest.body, stamp.event, enabled)
        check = next((check for matches, check in checks if matches(manifest.body)), None)
        # A hook that has a health check in the spec is waited for, although Helm would not wait.
        as_in_helm = rules.hook and check not in spec.health_checks
        unawaited = as_in_helm and id_.group_kind not in _AWAITED_HOOKS and id_ not in depended_on
        notes = {}
        if rules.rerun:
            notes[names.RELEASE] = stamp.release
        if id_.group_kind == _GATE:
            notes[names.REQUESTED_AT] = " ".join(filter(None, (stamp.release, stamp.requested_at)))
            warnings += _use_set_account(body, manifest, id_, spec, stamp.key)
        _mark(body, "labels", names.OWNER, owner, {})
        _mark(body, "annotations", names.OWNER_NAME, owner and str(stamp.key), notes)
        if id_.group_kind == objects.SECRET and not (manifest.secret or from_files):
            warnings.append(
                f"{id_} is inline: whoever may read its source reads it. Keep it in a Secret source"
            )
        # The hash covers the whole manifest, so that cleaning more fields in future reapplies nothing.
        whole = objects.packed(body)
        sent = exports.cleaned(body, exported=bool(manifest.body["metadata"].get("uid")))
        if notes and public_release() != stamp.release:
            sent = fields.edited(
                sent,
                [
                    (("metadata", "annotations", key), value.replace(stamp.release, public_release(), 1))
                    for key, value in notes.items()
                ],
            )
        if b'"protocol":null' in whole and "." not in id_.group:
            sent = _without_blank_protocols(sent)
        planned[id_] = steps.Step(
            id=id_,
            api_version=body["apiVersion"],
            raw=whole if sent is body else objects.packed(sent),
            # A new service account must prove its right to each object, but must not make a Job run again.
            content_hash=names.short_hash(whole if id_.group_kind in steps.RUN_KINDS else whole + account),
            order=orders[id_],
            needs=shared.setdefault(wanted := tuple(needs[id_]), wanted),
            secret=manifest.secret,
            keep=rules.keep,
            rerun=rules.rerun,
            on_immutable=rules.on_immutable,
            if_absent=rules.if_absent or id_ in if_missing,
            skip_health=rules.skip_health or unawaited,
            ttl=_ttl(id_, body),
            zero_replicas=objects.dig(body, "spec", "replicas") == 0,
            release_marks=(stamp.release, public_release()) if notes else (),
            check=check,
            ignore=ignored_by(tuple(at for at, matches in enumerate(ignores) if matches(manifest.body))),
            string_keys=tuple(_string_data(manifest.body, id_)),
            autoscaled=id_ in scaled,
            must_succeed=as_in_helm and rules.rerun and not rules.skip_health,
            restarts_on=configs,
        )
    needed = frozenset(need for each in shared for need in each)
    homes = _containers([*planned, *not_due], plurals)
    is_idle = functools.partial(_stays, not_due)
    required = restarts.required(bodies)
    return steps.Plan(planned, needed, tuple(warnings), homes, left_out, is_idle, required, tuple(late))


def _public_release(manifests: Sequence[Manifest], spec: manifestset.Spec, stamp: Stamp) -> str:
    """Return the `HASH.NUMBER` mark for Jobs and gates, which more people may read than the release's
    Secrets.

    The release's digest would let a reader test a guess at a Secret. So a release with Secrets gets a hash
    that leaves out their values, and that is salted with the set's name.
    """
    shown = [
        masking.conceal(each.body, each.secret, lambda value: None)
        if each.secret or b"Secret" in objects.packed(each.body)
        else each.body
        for each in manifests
    ]
    if stamp.event in hooks.DELETE_EVENTS or shown == [each.body for each in manifests]:
        return stamp.release
    number = stamp.release.rpartition(".")[2]
    return f"{releases.digest(spec.revision, str(stamp.key), shown)}.{number}"


def _ttl(id_: ObjectId, body: Json) -> int | None:
    seconds = objects.dig(body, "spec", "ttlSecondsAfterFinished")
    return seconds if id_.group_kind == objects.JOB and isinstance(seconds, int) else None


def _mark(body: Json, section: str, key: str, owner: str, more: dict[str, str]) -> None:
    """Set the owner label or annotation, and `more`. Without an owner, an exported value is removed."""
    marks = (body["metadata"].pop(section, None) or {}) | {key: owner} | more
    if not owner:
        del marks[key]
    if marks:
        body["metadata"][section] = marks


def _stays(not_due: Collection[ObjectId], entry: Entry) -> bool:
    """Return whether an entry is a hook that has been applied, and that does not run at this event."""
    return entry.id in not_due and bool(entry.fields_hash)


def _without_blank_protocols(body: Json) -> Json:
    """Return a copy without `protocol: null` in ports, which server-side apply would take
    for another port.
    """
    nulls = (path for path, value in fields.blanks(body) if value is None)
    blank = [path for path in nulls if path[-3:-2] == ("ports",) and path[-1] == "protocol"]
    return fields.edited(body, [(path, fields.ABSENT) for path in blank])


def _with_needs(
    rules: annotations.Rules, id_: ObjectId, bodies: Mapping[ObjectId, Json], absent: frozenset[ObjectId]
) -> annotations.Rules:
    """Return the rules with the `restart-on` configs among the dependencies, and without absent objects."""
    configs = restarts.configs(id_, bodies) if rules.restart_on_config else ()
    if not configs and absent.isdisjoint(rules.depends_on):
        return rules
    return replace(rules, depends_on=(*(need for need in rules.depends_on if need not in absent), *configs))


def _containers(ids: Collection[ObjectId], plurals: Mapping[tuple[str, str], str]) -> frozenset[ObjectId]:
    """Return the Namespaces and CRDs that these objects live in, whether or not the set has them."""
    namespaces = {id_.namespace for id_ in ids if id_.namespace}
    definitions = {f"{plurals.get(id_.group_kind, '*')}.{id_.group}" for id_ in ids if "." in id_.group}
    return frozenset(
        [ObjectId(*objects.NAMESPACE, "", name) for name in namespaces]
        + [ObjectId(*objects.CRD, "", name) for name in definitions]
    )


def _matcher(target: manifestset.Target | None) -> Callable[[Json], bool]:
    return targets.matcher(target.model_dump(by_alias=True, exclude_none=True) if target else {})


def _names_in_crds(manifests: Sequence[Manifest]) -> overrides.KindNames:
    """Return the names of the kinds that these manifests define, which discovery may not have yet."""
    found = {}
    for spec in (each.body.get("spec") for each in manifests if each.body["kind"] == objects.CRD[1]):
        kind, plural, short = (objects.dig(spec, "names", key) for key in ("kind", "plural", "shortNames"))
        listed = [plural, *(short if isinstance(short, list) else ())]
        found[str(objects.dig(spec, "group")), str(kind)] = [each for each in listed if isinstance(each, str)]
    return found


def _string_data(body: Json, id_: ObjectId) -> dict[str, str]:
    """Return the well-formed part of a Secret's stringData.

    The rest is sent as it is, for the server to reject.
    """
    if id_.group_kind != objects.SECRET or not isinstance(body.get("stringData"), dict):
        return {}
    if not isinstance(body.get("data") or {}, dict):
        return {}
    return {key: value for key, value in body["stringData"].items() if isinstance(value, str)}


def _normalised(original: Json, id_: ObjectId) -> Json:
    """Return a shallow copy of a manifest in the form that is hashed.

    Changing the form would reapply every object.
    """
    metadata = {key: value for key, value in original["metadata"].items() if key not in _EXPORTED}
    body = original | {"metadata": metadata}
    if strings := _string_data(body, id_):
        # The server never stores stringData, so edits to its keys would go unnoticed and removed keys would
        # stay.
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in strings.items()}
        body["data"] = (body.get("data") or {}) | encoded
        if rest := {key: value for key, value in body.pop("stringData").items() if key not in strings}:
            body["stringData"] = rest
    if id_.group_kind == ("rbac.authorization.k8s.io", "ClusterRole") and body.get("aggregationRule"):
        body.pop("rules", None)  # the aggregation controller would keep overwriting them
    return body


def _use_set_account(
    body: Json, manifest: Manifest, id_: ObjectId, spec: manifestset.Spec, key: names.Key
) -> list[str]:
    """Make an embedded gate act as the set's service account. Returns a warning if the gate cannot."""
    account = spec.service_account_name
    if not account or not isinstance(body.get("spec"), dict):
        return []
    if id_.namespace != key.namespace:
        return [
            f"{id_} cannot act as {account}, which is an account of {key.namespace}; it has its own rights"
        ]
    if (body["spec"].get("serviceAccountName") or account) != account:
        raise RenderError(f"{manifest.origin}: {id_} acts as the set's account, and cannot name another")
    body["spec"] = body["spec"] | {"serviceAccountName": account}
    return []
