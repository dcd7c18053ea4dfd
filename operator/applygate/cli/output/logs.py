"""Prints the end of a failing container's log, as soon as a report shows the failure.

A rollback may remove the Pod soon after. Logs are read with the caller's rights, and never by the operator.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from applygate.checks.health import causes
from applygate.cli import terminal
from applygate.cli.output import progress
from applygate.cli.output.report import Report
from applygate.kube import resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import masking, objects, ownership, text
from applygate.model.masking import search
from applygate.model.objects import Json, ObjectId, dig, dig_list
from applygate.model.reasons import Reason
from applygate.plan import restarts
from applygate.probes.causes import pods_of

_MOST_LOGS = 5  # many failures at once mostly share a cause
_MOST_BYTES = 1 << 20
_LINE_BYTES = 2_000
_PARTING_SECONDS = 10.0
_KINDS = {
    each.group_kind: each
    for each in (
        resources.PODS,
        resources.REPLICA_SETS,
        resources.STATEFUL_SETS,
        resources.Resource("apps", "v1", "DaemonSet", "daemonsets", True),
        resources.Resource("apps", "v1", "Deployment", "deployments", True),
        resources.Resource("batch", "v1", "Job", "jobs", True),
    )
}


@contextlib.asynccontextmanager
async def printer(
    cluster: Cluster, lines: int, secrets: masking.Secrets | None = None
) -> AsyncIterator["LogPrinter"]:
    """Yield a LogPrinter, and give it a moment at the end to print the logs that it is still reading."""
    found = LogPrinter(cluster, lines, secrets or masking.Secrets())
    try:
        yield found
        if found.tasks:
            await asyncio.wait(found.tasks, timeout=_PARTING_SECONDS)
    finally:
        for task in found.tasks:
            task.cancel()


class LogPrinter:
    """Reads logs in the background, and prints one for each failing container of a Pod template."""

    def __init__(self, cluster: Cluster, lines: int, secrets: masking.Secrets) -> None:
        """`lines` is the value of --logs. `secrets` are masked besides those that each Pod uses."""
        self._account = cluster.own
        self._lines = lines
        self._secrets = secrets
        self._messages: dict[ObjectId, str] = {}  # the last one that was looked into, for each object
        self._printed: set[tuple[object, ...]] = set()
        self._turn = asyncio.Lock()
        self.tasks: set[asyncio.Task[None]] = set()

    def see_report(self, report: Report) -> None:
        """Look into each object or check of a report whose message tells of a crash.

        No message quotes the Pods of a workload from a Secret source, so their logs stay unread too.
        """
        if report.reason == Reason.NOT_OBSERVED:
            return
        said = [(each.detail, each.message) for each in report.objects]
        said += (
            ({"namespace": report.namespace} | each["target"], each.get("message", ""))
            for each in report.checks or ()
        )
        for target, message in said:
            if "name" in target and causes.mentions_crash(message):
                self.see(objects.identify_detail(target), message)

    def see(self, id_: ObjectId, message: str) -> None:
        """Print the logs of a failing workload or Pod, unless the message about it is the same as before."""
        if self._lines and id_.group_kind in _KINDS and self._messages.get(id_) != message:
            self._messages[id_] = message
            task = asyncio.create_task(self._print_logs(id_))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

    async def _print_logs(self, id_: ObjectId) -> None:
        async with self._turn:
            if len(self._printed) > _MOST_LOGS:
                return
            try:
                body = await self._account.get(_KINDS[id_.group_kind], id_.namespace, id_.name) or {}
                pods = (
                    [body] if body and id_.group_kind == objects.POD else await pods_of(self._account, body)
                )
            except ApiError:
                return  # the message still names the container
            for pod in pods:
                if causes.is_relevant(body, pod):
                    for container in causes.crashed_containers(pod):
                        await self._print_once(pod, container)

    async def _print_once(self, pod: Json, container: Json) -> None:
        metadata = pod["metadata"]
        owner = dig(metadata, "ownerReferences", 0, "uid") or metadata["uid"]
        key = owner, objects.labels(pod).get("controller-revision-hash"), container["name"]
        if key in self._printed or len(self._printed) > _MOST_LOGS:
            return
        self._printed.add(key)
        if len(self._printed) > _MOST_LOGS:
            progress.print_above([[("More containers have failed. Their logs are not shown.", "dim")]])
            return
        title = f"log of container {container['name']} in Pod {metadata['namespace']}/{metadata['name']}"
        try:
            log = await self._read(pod, container)
            secrets, unread = await self._secrets_of(pod)
        except ApiError as error:
            progress.print_above([[("warning: ", "yellow"), (terminal.one_line(f"no {title}: {error}"), "")]])
            return
        if not log:
            progress.print_above([[(f"The {title} is empty.", "dim")]])
            return
        caveat = f" (not masked, as you may not read it: Secret {', '.join(unread)})" if unread else ""
        # A line is masked before it is cut. The bar keeps a CI runner from taking a line for a command.
        lines = (text.shorten(secrets.mask(line), _LINE_BYTES).expandtabs(4) for line in log)
        heading: terminal.Line = [(f"End of the {title}", "bold"), (f"{caveat}:", "")]
        quoted: list[terminal.Line] = [[("  | ", "dim"), (line, "")] for line in lines]
        progress.print_above([heading, *quoted])

    async def _read(self, pod: Json, container: Json) -> list[str]:
        """Return the last lines of a container's run that has failed."""
        params = {
            "container": container["name"],
            "tailLines": str(self._lines),
            "limitBytes": str(_MOST_BYTES),
        }
        if not dig(container, "state", "terminated"):
            params["previous"] = "true"
        path = resources.PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
        raw = await self._account.client.read_text(f"{path}/log", params)
        *lines, rest = raw.decode(errors="replace").split("\n")
        if rest and len(raw) < _MOST_BYTES:  # a line that the limit has cut may end in half a secret
            lines.append(rest)
        return [line.removesuffix("\r") for line in lines[-self._lines :]]

    async def _secrets_of(self, pod: Json) -> tuple[masking.Secrets, list[str]]:
        """Return what to mask in a Pod's log, and the names of its Secrets that the caller may not read."""
        secrets = self._secrets
        unread = []
        for name in restarts.secret_names(pod["spec"]):
            try:
                secrets |= masking.Secrets.of(
                    await self._account.get(resources.SECRETS, pod["metadata"]["namespace"], name)
                )
            except ApiError as error:
                if error.code != 403:
                    raise
                unread.append(name)
        if ownership.owner(pod):  # a set's own Pod may come from a Secret source, and nothing here tells
            containers = (*dig_list(pod, "spec", "initContainers"), *dig_list(pod, "spec", "containers"))
            values = [each.get("value", "") for one in containers for each in one.get("env", ())]
            values += (each for one in containers for each in one.get("args", ()))
            secrets |= masking.Secrets.listed(each for each in values if len(each) >= search.SHORT)
        return secrets, unread
