"""What `apply --set` and `delete` refuse to delete, and the hooks that `delete` runs."""

import codecs

import pytest

from applygate.model import names
from tests.cli.applying import applied, apply, inventory_secret, started, uid
from tests.cli.support import at, cli
from tests.support import manifests as m
from tests.support.waiting import until

SET = ["--set", "app"]
MAPS = [m.config_map(f"map-{number}") for number in range(6)]


def test_the_wrong_folder_changes_nothing_not_even_the_inventory(space):
    applied(space, *MAPS, flags=SET)
    before = space.get(inventory_secret())["data"]
    done = apply(space, m.config_map("blog"), flags=SET)
    assert done.code == 1 and "TooManyDeletions" in done.err and "--max-prune 6" in done.err
    assert all(map(space.get, MAPS)) and space.get(m.config_map("blog")) is None
    assert space.get(inventory_secret())["data"] == before
    applied(space, m.config_map("blog"), flags=[*SET, "--max-prune", "100%"])
    assert not any(map(space.get, MAPS))


@pytest.mark.parametrize("gap", ["folder", "link", "no bytes", "utf-16"])
def test_incomplete_input_is_not_pruned_by_or_packed(space, tmp_path, gap):
    def run(command, *flags):
        return cli(command, *SET, "-f", app, *flags, *at(space))

    app, db = tmp_path / "app", tmp_path / ("app/db" if gap == "folder" else "db")
    for folder in (app, db):
        folder.mkdir()
    (app / "a.yaml").write_text(m.text(MAPS[0]))
    (db / "b.yaml").write_text(m.text(MAPS[1]))
    if gap == "link":
        (app / "db").symlink_to(db)
    elif gap != "folder":
        (app / "b.yaml").write_bytes(
            codecs.BOM_UTF16_LE + "\r\n".encode("utf-16-le") if gap == "utf-16" else b""
        )
    flags = ["-R"] if gap == "link" else []
    assert run("apply", *flags, "-f", db).code == 0
    assert run("diff", *flags, "--fail-on-refusal").code == 2
    done = run("apply", *flags)
    assert done.code == 1 and "seems incomplete" in done.err and space.get(MAPS[1])
    assert cli("pack", "app", "-f", app, *flags).code == 2
    if gap in ("folder", "link"):
        assert run("apply", "--recursive=false").code == 0 and space.get(MAPS[1]) is None


def test_a_subfolder_without_manifests_is_no_gap(tmp_path):
    (tmp_path / "values").mkdir()
    (tmp_path / "values/prod.yaml").write_text("replicas: 3\n")
    (tmp_path / "a.yaml").write_text(m.text(MAPS[0]))
    done = cli("pack", "app", "-f", tmp_path, "--adopt", "--max-prune", "9")
    assert (done.code, done.err) == (0, "") and "adopt: true" in done.out and "maxPrune: 9" in done.out


def test_an_object_outside_the_namespace_of_n_is_an_error_and_with_a_set_is_named(space):
    space.apply(m.obj("v1", "Namespace", other := f"{space.name}-other"))
    elsewhere = m.config_map("c", namespace=other)
    done = apply(space, MAPS[0], elsewhere)
    assert done.code == 2 and other in done.err and space.get(MAPS[0]) is None
    assert f"{other}/c" in applied(space, elsewhere, flags=SET).err


def hooks(image):
    return m.job("backup", image, notes=m.hook("pre-delete")), m.job("tidy", notes=m.hook("post-delete"))


def delete(space, *flags):
    return cli("delete", *SET, "--timeout", "60s", *flags, *at(space))


def test_delete_runs_the_stored_hooks_around_the_objects(space):
    applied(space, MAPS[0], *hooks("task:succeed"), flags=SET)
    assert not space.list("batch/v1", "Job")
    done = delete(space)
    assert done.code == 0, done.out
    order = [done.out.index(words) for words in ("Job/backup", "ConfigMap/map-0: Pruned", "Job/tidy")]
    assert order == sorted(order)
    assert not space.list("batch/v1", "Job") and space.get(inventory_secret()) is None


@pytest.mark.parametrize("way_out", ["--no-hooks", "--orphan"])
def test_a_failed_pre_delete_hook_keeps_the_objects(space, way_out):
    backup, tidy = hooks("task:fail")
    applied(space, MAPS[0], backup, tidy, flags=SET)
    done = delete(space)
    assert done.code == 1 and "--no-hooks" in done.err and space.get(MAPS[0]) and space.get(tidy) is None
    first = uid(space, backup)
    assert delete(space).code == 1 and uid(space, backup) != first
    assert delete(space, way_out).code == 0
    assert bool(space.get(MAPS[0])) == (way_out == "--orphan")


def test_delete_runs_no_hook_while_another_set_waits_for_the_objects(space):
    applied(space, MAPS[0], *hooks("task:fail"), flags=SET)
    assert apply(space, MAPS[0], flags=["--set", "renamed"]).code == 1
    assert delete(space).code == 0
    applied(space, MAPS[0], flags=["--set", "renamed"])


def test_a_job_whose_end_is_unknown_needs_a_new_revision(space):
    job = m.job("migrate", "task:running", spec={"ttlSecondsAfterFinished": 0})
    applied(space, job, flags=[*SET, "--no-wait"])
    space.run_pods("app=migrate", "succeed")
    space.gone(job)
    done = apply(space, job, flags=SET)
    assert done.code == 1 and "--revision" in done.out and space.get(job) is None
    applied(space, job, flags=[*SET, "--no-wait", "--revision", "2"])
    assert space.get(job)


def test_a_recreate_goes_on_to_create_past_the_timeout(space, tmp_path):
    def web(track):
        body = m.deployment("web", notes={names.ON_IMMUTABLE: "Recreate"})
        body["spec"]["selector"]["matchLabels"]["track"] = track
        body["spec"]["template"]["metadata"]["labels"]["track"] = track
        return body

    applied(space, web("a"), flags=SET)
    [pod] = (m.obj("v1", "Pod", each["metadata"]["name"]) for each in space.list("v1", "Pod"))
    space.patch(pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    with started(space, tmp_path, web("b"), flags=[*SET, "--timeout", "0"]) as running:
        running.expect("waiting for the old object to be deleted")
        until(lambda: "deletionTimestamp" in space.get(pod)["metadata"])
        space.patch(pod, {"metadata": {"finalizers": None}})
        running.end()
    assert space.get(web("b"))["spec"]["selector"] == web("b")["spec"]["selector"]


def test_delete_runs_no_hook_against_what_the_set_was_refused(space):
    space.apply(MAPS[0], manager="helm")
    assert apply(space, MAPS[0], MAPS[1], *hooks("task:succeed"), flags=SET).code == 1
    done = delete(space)
    assert done.code == 0 and "belongs to someone else" in done.err and "Job/" not in done.out
    assert space.get(MAPS[0]) and space.get(MAPS[1]) is None


def test_only_a_release_that_succeeds_drops_the_delete_hooks(space):
    applied(space, MAPS[0], *hooks("task:fail"), flags=SET)
    assert apply(space, MAPS[0], m.service("web", ports=()), flags=SET).code == 1
    assert delete(space).code == 1 and space.get(MAPS[0])
    applied(space, MAPS[0], flags=SET)
    assert delete(space).code == 0


def test_status_says_why_a_config_is_not_pruned(space):
    volumes = [{"name": "config", "configMap": {"name": "map-0"}}]
    web = m.deployment("web", spec={"template": m.template("web", "app:1", volumes=volumes)})
    applied(space, web, MAPS[0], flags=SET)
    applied(space, web, flags=SET)
    shown = cli("status", *SET, *at(space)).out
    assert "is Ready" in shown and "require it" in shown
