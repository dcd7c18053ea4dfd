"""`applygate status`."""

import json
import signal

from applygate.cli import terminal
from applygate.cli.status import overview
from applygate.sets import causes
from tests.cli.support import Running, at, cli, row
from tests.support import manifests as m
from tests.support.space import Space


def test_it_lists_the_whole_inventory_with_failures_first(space):
    maps = [m.config_map(f"c{number:03}") for number in range(120)]
    created = space.set("app", *maps, m.deployment("slow", "app:running"), m.service("portless", ports=()))
    summary = {"applied": 121, "healthy": 120, "omitted": 22}
    space.wait(created, lambda body: body["status"]["summary"].items() >= summary.items())

    folded = cli("status", "mset/app", *at(space)).out
    assert "Deployment/slow" in folded and "ConfigMap" not in folded and "120 applied and Current" in folded
    done = cli("status", "mset/app", "--full", *at(space))
    headline, _, titles, failed, ailing, *rest = done.out.splitlines()
    assert done.code == 0 and headline == f"ManifestSet {space.name}/app is Stalled (ApplyFailed)"
    assert titles.split() == ["OBJECT", "APPLY", "HEALTH", "MESSAGE"]
    assert failed.split()[:3] == ["Service/portless", "Failed", "(Invalid)"] and "Required value" in failed
    assert ailing.split()[:3] == ["Deployment/slow", "Applied", "InProgress"]
    assert [line.split() for line in rest] == [
        [f"ConfigMap/c{n:03}", "Applied", "Current"] for n in range(120)
    ]

    shown = json.loads(cli("status", "manifestsets.applygate.dev/app", "-o", "json", *at(space)).out)
    assert (shown["ready"], shown["stalled"], shown["reason"]) == (False, True, "ApplyFailed")
    assert len(shown["objects"]) == 122 and shown["objects"][0]["apply"]["reason"] == "Invalid"


def test_the_overview_shows_a_sets_own_failure_beside_a_failed_dependency():
    def body(name, ready, stalled=False, **spec):
        told = {"reason": "ApplyFailed", "message": f"{name} is refused"}
        found = [told | {"type": "Ready", "status": "False", "message": told["message"] + ready}]
        found += [told | {"type": "Applied", "status": "False"}]
        found += [told | {"type": "Stalled", "status": "True"}] * stalled
        made = m.obj(m.API, "ManifestSet", name, namespace="shop", spec=spec)
        made["metadata"]["generation"] = 1
        return made | {"status": {"observedGeneration": 1, "conditions": found}}

    after = [{"kind": "ManifestSet", "name": "db"}]
    held = body("held", " (also DependencyNotReady: waiting)", dependsOn=after)
    bodies = body("db", "", stalled=True), body("own", "", dependsOn=after), held
    known = {causes.ResourceRef.of(each): causes.state_of(each) for each in bodies}
    found = overview.build(list(known), known)
    assert [each["name"] for each in found["rootCauses"]] == ["db", "own"]
    shown = [terminal.paint(line, colour=False) for line in overview.lines(found, "shop", None)]
    assert shown[-2].endswith("waits for mset/db; also held is refused")


def test_an_apply_error_that_quotes_our_words_is_not_taken_for_a_wait():
    told = {"status": "False", "reason": "ApplyFailed", "message": "x (also DependencyNotReady: y) is bad"}
    body = m.obj(m.API, "ManifestSet", "app", namespace="shop", spec={})
    body["metadata"]["generation"] = 1
    found = [told | {"type": "Ready"}, told | {"type": "Applied"}]
    assert not causes.state_of(
        body | {"status": {"observedGeneration": 1, "conditions": found}}
    ).held_by_needs


def test_health_that_is_not_stored_is_not_made_up(space):
    pods = [m.obj("v1", "Pod", f"p{n}", spec=m.template("p", "app:pending")["spec"]) for n in range(102)]
    space.wait(space.set("app", *pods), lambda body: body["status"]["summary"]["applied"] == 102)
    health = [
        line.split()[2] for line in cli("status", "mset/app", "--full", *at(space)).out.splitlines()[3:]
    ]
    assert len(health) == 102 and health[-2:] == ["-", "-"] and "Current" not in health


def test_it_shows_waves_revisions_and_drift(space):
    bodies = m.config_map("first"), m.config_map("second", notes=m.wave(1))
    created = space.ready(space.set("app", *bodies, revision="r1", drift={"mode": "Report"}))
    space.patch(bodies[0], {"data": {"mode": "edited"}})
    space.wait(created, lambda body: body["status"]["summary"].get("drifted"))
    out = cli("status", "mset/app", *at(space)).out
    assert row(out, "ConfigMap/second") == ["ConfigMap/second", "1", "Applied", "Current"]
    assert "\nRevision r1\n" in out and f"\nDrifted: ConfigMap {space.name}/first" in out


def test_a_gate_shows_its_checks_with_the_unmet_first(space):
    space.apply(there := m.config_map("there"))
    checks = m.check(there, "create"), m.check(m.config_map("absent"), "create")
    space.reason(space.gate("g", *checks), "ObjectNotFound")
    first, second = cli("status", "gate/g", *at(space)).out.splitlines()[3:]
    assert first.split()[:4] == ["ConfigMap/absent", "create", "Pending", "(ObjectNotFound)"]
    assert second.split()[:3] == ["ConfigMap/there", "create", "Met"]
    shown = json.loads(cli("status", "gate/g", "-o", "json", *at(space)).out)
    assert [(each["index"], each["state"]) for each in shown["checks"]] == [(1, "Pending"), (0, "Met")]


def test_watch_follows_past_stalled_and_ready_until_ctrl_c_or_deletion(space):
    created = space.stalled(space.set("app", m.service("web", ports=())))
    watch = "status", "mset/app", "--watch", *at(space)
    with Running(*watch) as lines, Running(*watch, "-o", "json") as documents:
        lines.expect("is Stalled")
        documents.expect('"stalled": true')
        space.set("app", m.service("web"))
        lines.expect("is Ready")
        documents.expect('"ready": true')
        lines.process.send_signal(signal.SIGINT)
        assert lines.end() == 130 and "Traceback" not in lines.text
        space.delete(created)
        assert documents.end() == 0
    *changes, last = documents.text.splitlines()
    assert {json.loads(each)["name"] for each in changes} == {"app"} and last.endswith("was deleted")


def test_control_characters_from_the_cluster_never_get_out(installed):
    space = Space(installed)
    evil = "\x1b]0;title\x07\x9b2J\u202e\r\n::error::forged"
    # No operator has this shard, so the status stays as it is written here.
    space.labels = {"applygate.dev/shard": "nobody"}
    created = space.set("app", m.config_map("a"))
    stalled = {"type": "Stalled", "status": "True", "reason": evil, "message": evil}
    status = {
        "observedGeneration": 1,
        "conditions": [stalled | {"lastTransitionTime": "2030-01-01T00:00:00Z"}],
        "inventory": ["1 v1 ConfigMap - a%1B%5B2J%07 Failed:In%07valid"],
    }
    space.patch(created, {"status": status}, "/status")
    outputs = [
        cli(*command.split(), "mset/app", *at(space)) for command in ("status", "status -o json", "wait")
    ]
    with Running("wait", "mset/app", *at(space), terminal=True) as screen:
        screen.end()
    space.clear()
    assert "\x1b]" not in screen.text and "\x1b[2J" not in screen.text
    assert not any("\x1b" in done.out + done.err for done in outputs)
    for text in (screen.text, *(done.out + done.err for done in outputs)):
        assert "forged" in text and not any(each in text for each in ("\x07", "\x9b", "\u202e", "\n::error"))
