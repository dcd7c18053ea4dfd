"""Which of the Pods that a selector matches count. A dead one stays listed long after it is replaced."""

from collections.abc import Mapping

from applygate.checks import expression
from applygate.checks.evaluate import Verdict
from applygate.model.reasons import Reason
from applygate.probes.member import ControlledPod, Member

# A controller replaces a Pod within moments, if it means to. It does not after a scale-down.
REPLACEMENT_SECONDS = 60.0


def count(members: Mapping[str, Member], check: expression.Check, now: float) -> dict[str, Verdict]:
    """Return the verdicts of the selected objects, without the dead Pods that have been replaced.

    A Job's last attempt keeps its verdict. Any other controller's dead Pod neither meets the check nor fails
    it, and holds it up until there is a replacement.
    """
    verdicts = {name: member.verdict for name, member in members.items()}
    pods = {name: member.pod for name, member in members.items() if member.pod}
    deaths = {name: pod.died_at for name, pod in pods.items() if pod.died_at is not None}
    if not deaths or _asks_for_the_dead(check):
        return verdicts
    any_alive = len(deaths) < len(members)
    spare: dict[object, list[str]] = {}  # by workload, oldest first: Pods that have replaced none yet
    for name in sorted(pods, key=lambda each: pods[each].created_at):
        if pods[name].of_job or name not in deaths:
            spare.setdefault(pods[name].workload, []).append(name)
    for name in sorted(deaths, key=lambda each: (deaths[each], each)):
        dead = pods[name]
        overdue_at = deaths[name] + REPLACEMENT_SECONDS
        if not dead.of_job and any_alive and now >= overdue_at:
            del verdicts[name]
            continue
        siblings = spare.get(dead.workload, [])
        newer = (
            each
            for each in siblings
            if _came_after(pods[each], dead, deaths[name], members[each].version > members[name].version)
        )
        if (replacement := next(newer, None)) is not None:
            siblings.remove(replacement)
            del verdicts[name]
        elif not dead.of_job:
            message = "it has ended; waiting for its controller to replace it"
            verdicts[name] = Verdict(
                "Pending", Reason.VALUE_DIFFERS, message, recheck_at=overdue_at if any_alive else None
            )
    return verdicts


def _came_after(pod: ControlledPod, dead: ControlledPod, died_at: float, written_later: bool) -> bool:
    """Whether a Pod was created after another had died. Timestamps have only whole seconds."""
    if pod.created_at != died_at:
        return pod.created_at > died_at
    # A Job backs off before it retries, so a Pod of the same age ran in parallel.
    return pod.created_at > dead.created_at if dead.of_job else written_later


def _asks_for_the_dead(check: expression.Check) -> bool:
    return isinstance(check, expression.Delete) or (
        isinstance(check, expression.JsonPath) and check.value in ("Failed", "Evicted")
    )
