"""Whether the release that a `wait` speaks for has succeeded, has failed or was superseded. Pure."""

from typing import Literal, NamedTuple

from applygate.model import conditions, names
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request, is_restored
from applygate.plan.releases import History, Release
from applygate.sets import causes

# All of a spec that goes into a release.
_CONTENT = ("revision", "targetNamespace", "manifests", "manifestsYaml", "manifestsFrom", "patches")
_NOT_RENDERED = (Reason.SOURCE_NOT_READY, Reason.RENDER_FAILED, Reason.TOO_LARGE)


class Verdict(NamedTuple):
    """Where the awaited release stands. `Succeeded` is one that was Ready before it was superseded."""

    outcome: Literal["NotYet", "Pending", "Ready", "Stalled", "Succeeded", "Superseded"]
    # These two are set once the release is superseded. The number is 0 if the history lacks the release.
    release: Release | None = None
    successor: Release | None = None


class Awaited:
    """Follows one release through the versions of its set or gate, which `judge` is given in order."""

    def __init__(self, first: Json, revision: str | None = None) -> None:
        """Without `revision`, it is the release that `first` asks for, whether or not that has a number."""
        self._first = first
        self._by_revision = revision is not None or first["kind"] == names.GATE_KIND
        self._revision = first["spec"].get("revision") if revision is None else revision
        self._number: int | None = None  # of the release, once the operator has given it one
        self._lowest: int | None = None  # the least that it can be; None until the spec has had the revision

    def judge(self, body: Json) -> Verdict:
        history = _history(body)
        spec = body["spec"]
        in_spec = spec.get("revision") == self._revision
        if in_spec and self._lowest is None:
            is_ours = self._by_revision and history and history.latest.revision == self._revision
            self._lowest = history.latest.number + (0 if is_ours else 1)
        if not self._by_revision:
            self._take_number(body, history)
        if in_spec and (self._by_revision or self._is_latest(body, history)):
            phase = causes.state_of(body).phase
            return Verdict("Ready" if phase == "Ready" else "Stalled" if phase == "Stalled" else "Pending")

        entry = self._entry(body, history, in_spec)
        if entry is None and self._lowest is None:
            return Verdict("NotYet")
        entry = entry or Release(0, self._revision)
        succeeded = entry.outcome == "Succeeded" and entry.rolled_back_to is None
        is_listed = history and history.latest is not entry and not Request.of(body).is_new(body["status"])
        successor = history.latest if is_listed else Release(0, spec.get("revision"))
        return Verdict("Succeeded" if succeeded else "Superseded", entry, successor)

    def _take_number(self, body: Json, history: History) -> None:
        """Note the head's number, if the status was written for the spec that the wait began on."""
        observed = dig(body, "status", "observedGeneration") or -1
        began = self._first["metadata"]["generation"]
        if not history or not (observed == began or (observed > began and self._has_same_content(body))):
            return
        # Until its sources render, the head may be the release before.
        if conditions.find(body["status"], "Applied").get("reason") in _NOT_RENDERED:
            return
        # One spec whose sources are all fixed by a digest can only ever be one release.
        is_fixed = all("digest" in each for each in self._first["spec"].get("manifestsFrom") or ())
        if self._number is None or (observed == began and is_fixed):
            self._number = history.latest.number

    def _has_same_content(self, body: Json) -> bool:
        return all(body["spec"].get(field) == self._first["spec"].get(field) for field in _CONTENT)

    def _is_latest(self, body: Json, history: History) -> bool:
        if self._number is None:
            return self._has_same_content(body)
        return not history or history.latest.number == self._number

    def _entry(self, body: Json, history: History, in_spec: bool) -> Release | None:
        """The awaited release's entry in the history, if it can be told from the others."""
        if body["kind"] == names.GATE_KIND:
            opened = self._revision is not None and dig(body, "status", "revision") == self._revision
            return Release(0, self._revision, outcome="Succeeded") if opened else None
        if self._number is not None:
            return history.find(self._number)
        if in_spec or self._revision is None:  # an entry with this revision may as well be another's
            return None
        since = (each for each in history if each.number >= (self._lowest or 0))
        return next((each for each in since if each.revision == self._revision), None)


def _history(body: Json) -> History:
    status = body.get("status") or {}
    return History() if is_restored(body["metadata"].get("uid"), status) else History.of(status)
