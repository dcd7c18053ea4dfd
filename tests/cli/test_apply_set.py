"""`apply --set`, `status --set` and `delete --set`, and their dealings with ManifestSets."""

import base64
import gzip
import json
import signal
import threading

from tests.cli.applying import OWNER, applied, apply, as_account, as_json, inventory_secret, started, uid
from tests.cli.support import ROOT, at, cli, shell_in
from tests.support import manifests as m
from tests.support.proxy import Proxy
from tests.support.space import detail
from tests.support.waiting import until

SET = ("--set", "app")
LOCKED_BY = "applygate.dev/locked-by"
KEEP = {"applygate.dev/prune": "Never"}


def status(space, *flags):
    return as_json(cli("status", *SET, "-o", "json", *flags, *at(space)))


def is_locked(space):
    return LOCKED_BY in space.get(inventory_secret())["metadata"].get("annotations", {})


def stored(space):
    return json.loads(
        gzip.decompress(base64.b64decode(space.get(inventory_secret())["data"]["inventory.gz"]))
    )


def store(space, record):
    packed = base64.b64encode(gzip.compress(json.dumps(record).encode())).decode()
    space.patch(inventory_secret(), {"data": {"inventory.gz": packed}})


def test_a_set_is_pruned_shown_and_deleted(space):
    web, old, kept = m.deployment("web"), m.config_map("old"), m.config_map("kept", notes=KEEP)
    once = m.job("once", spec={"ttlSecondsAfterFinished": 0})
    applied(space, web, old, kept, once, flags=[*SET, "--revision", "1"])
    assert OWNER in space.get(old)["metadata"]["labels"] and not is_locked(space)
    space.gone(once)

    summary = as_json(applied(space, web, once, flags=[*SET, "--revision", "2", "-o", "json"]))
    states = {name: each["apply"]["state"] for name, each in summary["objects"].items()}
    assert states == {"web": "Applied", "once": "Applied", "old": "Pruned", "kept": "Released"}
    assert [(each["revision"], each["outcome"]) for each in summary["history"]] == [
        ("2", "Succeeded"),
        ("1", "Succeeded"),
    ]
    assert space.get(old) is None and OWNER not in space.get(kept)["metadata"].get("labels", {})
    assert status(space)["ready"]

    space.patch(web, {"spec": {"template": m.template("web", "app:running")}})
    shown = status(space)
    assert not shown["ready"] and shown["objects"]["web"]["health"]["state"] == "InProgress"
    assert "Drifted" in cli("status", *SET, *at(space)).out

    done = cli("delete", *SET, *at(space))
    assert (done.code, done.out.splitlines()[-1]) == (0, f"Set {space.name}/app is deleted")
    assert space.get(web) is None and space.get(inventory_secret()) is None and space.get(kept)
    for command in ("status", "delete"):
        assert cli(command, *SET, *at(space))[::2] == (
            2,
            f"error: there is no set app in the namespace {space.name}\n",
        )


def test_the_manuals_commands_run_on_a_folder_as_windows_saves_it(space, tmp_path):
    (tmp_path / "manifests").mkdir()
    for encoding, body in (("utf-16", m.config_map("a", {"k": "é"})), ("utf-8-sig", m.service("b"))):
        (tmp_path / f"manifests/{encoding}.yaml").write_text(m.text(body), encoding, newline="\r\n")
    script = (ROOT / "docs/apply.md").read_text().split("```")[1].removeprefix("sh")
    out = shell_in(space, tmp_path)(script.replace("applygate ", f"applygate -n {space.name} "))
    assert out.count("is Ready: 2 objects") == 2 and "2 to create" in out and out.endswith("is deleted\n")


def test_a_failure_is_stored_and_holds_back_pruning(space):
    old = m.config_map("old")
    applied(space, old, flags=SET)
    assert apply(space, m.service("db", ports=()), flags=SET).code == 1
    shown = status(space)
    assert shown["stalled"] and "spec.ports: Required value" in shown["objects"]["db"]["apply"]["message"]
    done = applied(space, m.service("db"), m.deployment("web", "app:running"), flags=[*SET, "--no-wait"])
    assert "A run that finds all healthy prunes 1 other" in done.out and space.get(old)
    assert cli("delete", *SET, "--orphan", *at(space)).code == 0
    assert OWNER not in space.get(old)["metadata"].get("labels", {})


def test_bad_input_and_a_bad_inventory_change_nothing(space):
    for text in ("# nothing\n", "kind: [", m.text(m.config_map("a"), m.config_map("a", {"b": "c"}))):
        assert cli("apply", "-f", "-", *SET, *at(space), input=text).code == 2
    assert space.list("v1", "Secret") == []
    applied(space, m.config_map("a"), flags=SET)
    assert "no object to apply" in cli("apply", "-f", "-", *SET, *at(space), input="---\n").err

    store(space, stored(space) | {"format": 2})
    for done in (apply(space, m.config_map("b"), flags=SET), cli("delete", *SET, *at(space))):
        assert done.code == 2 and "written by a newer applygate" in done.err
    assert space.get(m.config_map("a")) and stored(space)["format"] == 2 and not is_locked(space)
    theirs = space.stalled(space.set("other", m.config_map("a")))
    assert detail(theirs, "a")["apply"]["reason"] == "OwnedByOther"

    space.apply(m.secret("applygate-set-taken", {"a": "b"}))
    assert "is in the way" in apply(space, m.config_map("c"), flags=["--set", "taken"]).err


def test_the_namespace_may_come_with_the_set(space):
    where = "--kubeconfig", space.plane.kubeconfig, "-n", f"{space.name}-new"
    assert "does not exist" in apply(space, m.config_map("a"), flags=SET, where=where).err
    home = m.obj("v1", "Namespace", where[-1])
    applied(space, m.config_map("a"), home, flags=SET, where=where)
    assert cli("delete", *SET, *where).code == 0
    assert "deletionTimestamp" not in space.get(home)["metadata"]


def test_one_run_at_a_time_and_a_signal_frees_the_lock(space, tmp_path):
    slow = m.deployment("slow", "app:running")
    for number in (signal.SIGINT, signal.SIGTERM):
        with started(space, tmp_path, slow, flags=SET) as first:
            first.expect("InProgress")
            second = apply(space, m.config_map("b"), flags=SET)
            assert second.code == 2 and f"process {first.process.pid}" in second.err.splitlines()[-1]
            first.process.send_signal(number)
            assert first.end() == 128 + number and "Traceback" not in first.text
        assert not is_locked(space) and space.get(m.config_map("b")) is None


def test_a_run_that_was_taken_for_dead_writes_no_more_and_leaks_nothing(space, tmp_path):
    made, late, stopped = m.config_map("made"), m.config_map("late", notes=m.wave(1)), threading.Event()

    def stop_at_the_write(request):
        if request.method == "PATCH" and request.path.endswith("/made"):
            first.process.send_signal(signal.SIGSTOP)
            stopped.set()

    with Proxy(space.plane) as proxy:
        proxy.fault = stop_at_the_write
        where = "--kubeconfig", space.plane.kubeconfig_for(space.plane.token, proxy.server), "-n", space.name
        with started(space, tmp_path, made, late, flags=SET, where=where) as first:
            until(lambda: stopped.is_set() and space.get(made))
            assert "is locked by" in applied(space, m.config_map("other"), flags=SET).err
            assert space.get(made) is None
            first.process.send_signal(signal.SIGCONT)
            assert first.end() == 2 and "has lost the lock" in first.text
    assert not space.get(made) and not space.get(late)
    assert list(status(space)["objects"]) == ["other"]


def test_objects_move_between_sets_of_both_kinds_without_a_deletion(space):
    data, rest = m.config_map("data"), m.config_map("rest")
    applied(space, data, rest, flags=SET)
    original = uid(space, data)
    waiting = space.stalled(space.set("theirs", data))
    assert (
        f"the set {space.name}/app of `applygate apply --set`" in detail(waiting, "data")["apply"]["message"]
    )
    assert "Pruned" not in applied(space, rest, flags=SET).out
    space.request_again(waiting)
    space.ready(waiting)

    assert apply(space, data, flags=["--set", "back"]).code == 1
    moving = space.wait(
        space.set("theirs", m.config_map("c")), lambda body: "moving" in detail(body, "data")["prune"]
    )
    assert "`applygate apply --set`" in detail(moving, "data")["prune"]
    applied(space, data, flags=["--set", "back"])
    assert uid(space, data) == original


def test_a_claim_that_cannot_be_read_is_held(space):
    elsewhere = m.config_map("shared", namespace=space.name)
    other = "--kubeconfig", space.plane.kubeconfig, "-n", "default"
    applied(space, elsewhere, flags=["--set", space.name], where=other)
    refused = apply(space, elsewhere, flags=SET, where=as_account(space))
    assert refused.code == 1 and "Failed (OwnedByOther)" in refused.out


def test_a_manifestset_takes_over_in_place_and_believes_only_its_label(space, tmp_path):
    stays, goes, victim = m.deployment("stays", "app:running"), m.config_map("goes"), m.config_map("victim")
    seed = m.job("seed", notes=m.hook("pre-install"), spec={"ttlSecondsAfterFinished": 0})
    applied(space, seed, goes, flags=SET)
    space.gone(seed)
    space.apply(victim)
    record = stored(space)
    forged = next(line for line in record["inventory"] if " goes " in line).replace(" goes ", " victim ")
    store(space, record | {"inventory": [*record["inventory"], forged]})

    with started(space, tmp_path, seed, goes, stays, flags=SET) as running:
        running.expect("InProgress")
        original, taken = uid(space, stays), space.set("app", seed, m.deployment("stays"))
        space.reason(taken, "Progressing", "waiting for `applygate apply --set`")
        running.process.terminate()
        running.end()
    space.ready(taken)
    assert uid(space, stays) == original and space.get(goes) is None and space.get(victim)
    assert not [each for each in space.writes() if each["objectRef"]["resource"] == "jobs"]
    space.gone(inventory_secret())
    for done in (
        apply(space, goes, flags=SET),
        cli("status", *SET, *at(space)),
        cli("delete", *SET, *at(space)),
    ):
        assert done.code == 2 and "is a ManifestSet" in done.err
    assert space.get(inventory_secret()) is None
