"""A file with two sets, which a test edits, compares and applies, round after round."""

import dataclasses
import itertools

from applygate.model import names
from tests.cli import predictions
from tests.cli.support import at, cli
from tests.support import manifests as m
from tests.support.space import RBAC
from tests.support.waiting import until

RECREATE, RERUN = {names.ON_IMMUTABLE: "Recreate"}, {names.RERUN: "OnChange"}
# Every object that the file can hold: its kind and its annotations.
OBJECTS = {
    "map": ("ConfigMap", {}),
    "other-map": ("ConfigMap", {}),
    "late-map": ("ConfigMap", m.wave(1)),
    "kept": ("ConfigMap", {names.PRUNE: "Never"}),
    "seed": ("ConfigMap", {names.APPLY: "IfNotPresent"}),
    "frozen": ("ConfigMap", {}),
    "frozen-recreated": ("ConfigMap", RECREATE),
    "service": ("Service", {}),
    "job": ("Job", {}),
    "job-recreated": ("Job", RECREATE),
    "job-rerun": ("Job", RERUN),
    "late-job-rerun": ("Job", RERUN | m.wave(1)),
}
# Each account may do anything to those kinds, but for this verb on Jobs.
ACCOUNTS = {"able": None, "no-create": "create", "no-delete": "delete"}
_VERBS = ("get", "list", "watch", "create", "patch", "delete")
_API_VERSIONS = {"ConfigMap": "v1", "Service": "v1", "Job": "batch/v1"}
_PASSING = ("InProgress", "Terminating")  # no round ends while an object has such a health


def manifest(name, value=1, flaw=None):
    """`flaw` is "invalid", or "fail" for a Job that fails."""
    kind, notes = OBJECTS[name]
    if kind == "Service":
        return m.service(name, [99999 if flaw == "invalid" else value], notes=notes)
    if kind == "Job":
        image = f"task{value}:{'fail' if flaw == 'fail' else 'succeed'}"
        return m.job(name, image, {"backoffLimit": -1 if flaw == "invalid" else 0}, notes=notes)
    data = {"not a key" if flaw == "invalid" else "value": str(value)}
    return m.config_map(name, data, notes=notes, immutable=name.startswith("frozen"))


@dataclasses.dataclass
class Written:
    """One set, as the file has it."""

    manifests: dict = dataclasses.field(default_factory=dict)  # by name
    revision: int = 1
    request: int = 0
    account: str = "able"
    drift: str = "Repair"
    adopt: bool = False
    prune: bool = True


class TwoSets:
    """Between rounds the live sets are suspended, so that nothing changes but what the test changes."""

    def __init__(self, space):
        self.space = space
        self.sets = {"left": Written(), "right": Written()}
        self._values = itertools.count(1)
        for account, lacking in ACCOUNTS.items():
            _make_account(space, account, lacking)

    def write(self, which, *objects, flaw=None):
        """Put these objects into that set, each with content that it never had."""
        for name in objects:
            self.sets[which].manifests[name] = manifest(name, next(self._values), flaw)

    def move(self, name, to):
        [source] = (each for each in self.sets.values() if name in each.manifests)
        self.sets[to].manifests[name] = source.manifests.pop(name)

    def live(self):
        owners = {names.owner_value(names.Key(self.space.name, which)): which for which in self.sets}
        return {
            body["metadata"]["name"]: predictions.Live(
                uid=body["metadata"]["uid"],
                content=_content(kind, body),
                owner=owners.get(body["metadata"].get("labels", {}).get(names.OWNER)),
                annotations=body["metadata"].get("annotations", {}),
                health=_health(kind, body),
            )
            for kind, api_version in _API_VERSIONS.items()
            for body in self.space.list(api_version, kind)
            if body["metadata"]["name"] in OBJECTS
        }

    def play_round(self):
        """Run diff, apply the file, and fail unless they agree. Returns each set's headings, by object."""
        bodies = [self._body(which) for which in self.sets]
        before = self.live()
        done = cli("diff", "-f", "-", *at(self.space), input=m.text(*bodies))
        print(done.out, done.err)
        assert done.code in (0, 1)
        headings = predictions.read_headings(done.out)

        for body in bodies:
            self.space.apply(body)
        problems = []

        def agrees():
            statuses = [self.space.wait(body, lambda _: True) for body in bodies]
            problems[:] = self._disagreements(statuses, headings, before)
            return not problems and statuses

        statuses = until(agrees, 30, lambda: "\n" + "\n".join(problems))
        for body in bodies:
            self.space.patch(body, {"spec": {"suspend": True}})
        for body in bodies:
            self.space.wait(body, lambda _: True)
        # A write that diff did not predict may have come after all that it did.
        late = list(self._disagreements(statuses, headings, before))
        assert not late, "\n".join(late)
        return {which: {name: each.word for name, each in found.items()} for which, found in headings.items()}

    def _disagreements(self, statuses, headings, before):
        after = self.live()
        listed = {name for each in self.sets.values() for name in each.manifests}
        yield from (f"{name} is {live.health}" for name, live in after.items() if live.health in _PASSING)
        for body, (which, written) in zip(statuses, self.sets.items(), strict=True):
            wanted = {name: _content(each["kind"], each) for name, each in written.manifests.items()}
            outcome = predictions.Outcome(
                body, headings[which], wanted, listed - wanted.keys(), before, after
            )
            yield from outcome.disagreements()

    def _body(self, which):
        written = self.sets[which]
        spec = {
            "manifests": [written.manifests[name] for name in sorted(written.manifests)],
            "revision": str(written.revision),
            "serviceAccountName": written.account,
            "drift": {"mode": written.drift},
            "adopt": written.adopt,
            "prune": written.prune,
            "allowEmpty": True,
            "suspend": False,
        }
        notes = {names.REQUESTED_AT: str(written.request)} if written.request else None
        return m.obj(m.API, "ManifestSet", which, notes=notes, spec=spec)


def _make_account(space, name, lacking):
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "services", "pods", "events"], "verbs": _VERBS},
        {
            "apiGroups": ["batch"],
            "resources": ["jobs"],
            "verbs": [each for each in _VERBS if each != lacking],
        },
    ]
    space.apply(m.obj(f"{RBAC}/v1", "Role", space.account(name, role=None), rules=rules))
    space.apply(space.binding(name, name) | {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name}})
    until(lambda: space.may(f"system:serviceaccount:{space.name}:{name}", "patch", "batch", "jobs"))


def _content(kind, body):
    if kind == "Job":
        return body["spec"]["template"]["spec"]["containers"][0]["image"]
    return [each["port"] for each in body["spec"]["ports"]] if kind == "Service" else body["data"]


def _health(kind, body):
    if "deletionTimestamp" in body["metadata"]:
        return "Terminating"
    ended = {each["type"] for each in body.get("status", {}).get("conditions", ())}
    return (
        "Failed" if "Failed" in ended else "Current" if kind != "Job" or "Complete" in ended else "InProgress"
    )
