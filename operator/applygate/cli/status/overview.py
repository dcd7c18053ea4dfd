"""`status` without a name: all sets and gates, grouped by the root causes that they wait for."""

from collections.abc import Iterator, Sequence

from applygate.cli import options, subjects, terminal
from applygate.cli.exits import Trouble
from applygate.cli.output import report, table
from applygate.cli.status import command_sets
from applygate.cli.status.resource import not_installed
from applygate.cli.terminal import Line, Style
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.sets import causes, states
from applygate.sets.causes import Cause, Prerequisite, ResourceRef, ResourceState

_FEW_WAITING = 3
_STYLES: dict[str, Style] = {"Ready": "green", "Stalled": "red", "Missing": "red"}

_PAGE = "100"  # small, since one set can be more than a megabyte


def build(listed: Sequence[ResourceRef], known: causes.Known) -> Json:
    """Sort the listed resources into root causes, those that wait for a root cause, and those that are Ready.

    `known` also has dependencies outside the list, which are shown only if they are root causes.
    """
    roots: dict[ResourceRef, Cause] = {}
    # For each root cause: the resources that wait for it, each with its direct dependencies.
    beneath: dict[ResourceRef, dict[ResourceRef, list[ResourceRef]]] = {}
    ready = []
    for node in sorted(listed, key=lambda each: (each.namespace, each.name)):
        state = known[node]
        if state.phase == "Ready":
            gone = [each.node for each in state.needs if known.get(each.node) == causes.MISSING]
            entry = report.of_state(node, state)
            ready.append(entry | present({"missing": [each._asdict() for each in gone] or None}))
            continue
        blockers = causes.blockers(state, known)
        for cause in causes.behind(blockers, known) or [Cause(Prerequisite(node), state)]:
            root = cause.need.node
            if root not in roots or (cause.cycle and not roots[root].cycle):
                roots[root] = cause
            waiting = beneath.setdefault(root, {})
            if root != node:
                waiting[node] = [each.node for each in blockers]

    def rank(node: ResourceRef) -> tuple[object, ...]:
        cause = roots[node]
        return not cause.stalls, cause.state != causes.MISSING, -len(beneath[node]), node.key

    found = []
    for root in sorted(roots, key=rank):
        rows = [
            report.of_state(node, known[node])
            | {"waitsFor": [each._asdict() for each in beneath[root][node]]}
            for node in _nearest_first(root, beneath[root])
        ]
        found.append(report.of_cause(roots[root]) | {"waiting": rows})
    return {"rootCauses": found, "ready": ready}


def _nearest_first(root: ResourceRef, waits_for: dict[ResourceRef, list[ResourceRef]]) -> list[ResourceRef]:
    dependants: dict[ResourceRef, list[ResourceRef]] = {}
    for node, blockers in waits_for.items():
        for each in blockers:
            dependants.setdefault(each, []).append(node)
    order = [root]
    seen = {root}
    for node in order:
        new = [each for each in dependants.get(node, ()) if each not in seen]
        order += new
        seen.update(new)
    # Some resources are reached only through a set that is not listed.
    return order[1:] + [each for each in waits_for if each not in seen]


def lines(overview: Json, namespace: str | None, width: int | None, full: bool = False) -> Iterator[Line]:
    """Yield the overview's counts and table. `namespace` is the listed namespace, or None for all."""
    roots = overview["rootCauses"]
    ready = overview["ready"]
    waiting = [(each["kind"], each["namespace"], each["name"]) for root in roots for each in root["waiting"]]
    folds = not full and len(roots) + len(waiting) + len(ready) > table.LONG
    entries: list[tuple[Json, str, str]] = []  # each with its indent and message
    for root in roots:
        entries.append((root, "", root["message"]))
        cut = folds and len(root["waiting"]) > _FEW_WAITING + 1
        shown = [
            each
            for at, each in enumerate(root["waiting"])
            if not cut or at < _FEW_WAITING or _has_own_failure(each, root)
        ]
        entries += ((each, "  ", _why_waiting(each, root)) for each in shown)
        if more := len(root["waiting"]) - len(shown):
            entries.append(({"more": more}, "  ", ""))
    quiet = [each for each in ready if "missing" not in each]
    entries += ((each, "", _missing(each)) for each in ready if "missing" in each)
    if not folds:
        entries += ((each, "", "") for each in quiet)

    counts = [text.count(len(roots), "root cause"), f"{len(set(waiting))} waiting"] if roots else []
    yield [(", ".join([*counts, f"{len(ready)} Ready"]), "bold")]
    if entries:
        spread = namespace is None or any(
            each.get("namespace", namespace) != namespace for each, *_ in entries
        )
        yield []
        yield from table.lines([_row(*each, with_namespace=spread) for each in entries], width)
    if folds and (quiet or any("more" in each for each, *_ in entries)):
        yield from terminal.fitted([table.fold_note([f"{len(quiet)} Ready"] if quiet else [])], width)


def _row(entry: Json, indent: str, message: str, with_namespace: bool) -> table.Row:
    is_fold = "more" in entry
    names = {"NAMESPACE": entry.get("namespace", "")} if with_namespace else {}
    names["NAME"] = indent + (f"and {entry['more']} more" if is_fold else _name(entry, entry["namespace"]))
    names["REVISION"] = "" if is_fold else entry.get("revision", "-")
    state = entry.get("state", "")
    reason = entry.get("reason")
    if indent and state == "NotReady":
        state = "Waiting"
        reason = None if reason == Reason.DEPENDENCY_NOT_READY else reason
    cell = f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")
    return table.Row(None, names, {"STATE": cell}, terminal.one_line(message))


def _has_own_failure(entry: Json, root: Json) -> bool:
    """Return whether a waiting set has a problem that mending its root cause would not end."""
    reason = entry.get("reason")
    is_forbidden = (
        entry["state"] == "Stalled" and reason == Reason.DEPENDENCY_NOT_READY and "cycle" not in root
    )
    return is_forbidden or reason == Reason.APPLY_FAILED


def _why_waiting(entry: Json, root: Json) -> str:
    if root["state"] == "Unreadable":  # the waiting set's message is the best description of the root cause
        return str(entry["message"])
    waits = "waits for " + text.some([_name(each, entry["namespace"]) for each in entry["waitsFor"]], 3, ", ")
    return f"{waits}; also {entry['message']}" if _has_own_failure(entry, root) else waits


def _missing(entry: Json) -> str:
    gone = text.some([_name(each, entry["namespace"]) for each in entry["missing"]], 3, ", ")
    return f"its next release will wait for what does not exist: {gone}"


def _name(entry: Json, namespace: str) -> str:
    """Name a resource as the commands take it, with its namespace if that differs from `namespace`."""
    elsewhere = "" if entry["namespace"] == namespace else f" in {entry['namespace']}"
    return f"{subjects.SHORT[entry['kind']]}/{entry['name']}{elsewhere}"


async def show(where: options.Where, all_namespaces: bool, as_json: bool, full: bool) -> None:
    """Print the overview of one namespace, or of all namespaces."""
    async with where.connect() as cluster:
        namespace = "" if all_namespaces else await where.namespace_in(cluster)
        try:
            of_commands = await command_sets.find(cluster.own, namespace)
        except ApiError as error:
            if error.code != 403:  # most people who may look at sets may not list Secrets
                raise
            of_commands = []
        known, kinds = await _list(cluster, namespace, is_needed=not of_commands)
        listed = list(known)

        async def state_of(node: ResourceRef) -> ResourceState:
            would_be_listed = node.kind in kinds and namespace in ("", node.namespace)
            return causes.MISSING if would_be_listed else await states.read(cluster.own, node)

        for node in listed:
            await states.explore([known[node]], known, state_of)
        # a Ready set's dependency may be gone
        for need in [each for node in listed for each in known[node].needs]:
            if need.node not in known:
                known[need.node] = await state_of(need.node)
                await states.explore([known[need.node]], known, state_of)
    found = build(listed, known)
    if as_json:
        terminal.emit_json(found | present({"commandSets": of_commands or None}))
    elif listed or of_commands:
        if listed:
            terminal.show(lines(found, namespace or None, terminal.width(), full))
        if of_commands:
            terminal.show([[]] if listed else [])
            terminal.show(command_sets.lines(of_commands, not namespace, terminal.width()))
    else:
        what = " or ".join(f"{kind}s" for kind in kinds)
        terminal.say(
            f"There are no {what} in " + (f"the namespace {namespace}" if namespace else "any namespace")
        )


async def _list(
    cluster: clusters.Cluster, namespace: str, is_needed: bool
) -> tuple[dict[ResourceRef, ResourceState], list[str]]:
    """Return the state of each set and gate, and the kinds that the user may list. One kind is enough.

    Unless the list `is_needed`, so is none, as on a cluster without the operator.
    """
    found: dict[ResourceRef, ResourceState] = {}
    refused: dict[str, ApiError] = {}
    for kind, served in resources.OURS.items():
        try:
            async for page in cluster.own.pages(served, namespace, {"limit": _PAGE}):
                found |= {ResourceRef.of(body): causes.state_of(body) for body in page["items"]}
        except ApiError as error:
            if error.code == 404 and not is_needed:
                return {}, []
            if error.code == 404:
                raise not_installed(served) from None
            if error.code != 403:
                raise
            refused[kind] = error
    if is_needed and len(refused) == len(resources.OURS):
        raise Trouble(next(iter(refused.values())).message)
    for kind, refusal in refused.items():
        terminal.complain("warning", f"{kind}s are not listed: {refusal.message}")
    return found, [kind for kind in resources.OURS if kind not in refused]
