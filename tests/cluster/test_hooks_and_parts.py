"""What only a server shows of hooks, `restart-on` and the parts of `pack`."""

import base64
import hmac
import random

import yaml

from applygate.model import names
from applygate.plan import restarts
from applygate.render import packing, parts, reading
from applygate.render.manifests import Source
from tests.cli.support import at, cli, mset
from tests.support import manifests as m
from tests.support import releases
from tests.support.waiting import until

SET = m.obj(m.API, "ManifestSet", "app")


def packed(space, *bodies, revision=None, **spec):
    *holders, set_ = packing.pack(
        {"name": "app"}, {"revision": revision}, reading.read([], [Source("input", m.text(*bodies))]), False
    )
    set_["metadata"] |= {"labels": space.labels} if space.labels else {}
    return [*holders, set_ | {"spec": set_["spec"] | spec}]


def send(space, *bodies):
    space.kubectl("apply", "-f", "-", input=m.text(*bodies))


def test_old_parts_go_unless_anyone_may_need_them(space):
    def release(count):
        """One with this many parts."""
        noise = base64.b64encode(random.Random(1).randbytes(100_000)).decode()
        return packed(space, *(m.secret(f"s{n}", {"key": noise}) for n in range(count)), revision=str(count))

    def unmarked(number, **metadata):
        labels = {parts.LABEL: "app"} | metadata.pop("labels", {})
        return m.secret(f"app-pack-secrets-{number}", {parts.KEY: "# old"}, labels=labels, **metadata)

    def there():
        return {
            each["metadata"]["name"]
            for each in space.list("v1", "Secret")
            if "app" in each["metadata"]["name"]
        }

    def names_of(*bodies):
        return {each["metadata"]["name"] for each in bodies}

    first, reused, current, early = map(release, (3, 2, 1, 4))
    others = [
        unmarked(12, labels={"kustomize.toolkit.fluxcd.io/name": "apps"}),
        unmarked(13),
        unmarked(14) | {"stringData": {"password": "no part"}},
        m.secret("app-notes", {parts.KEY: ""}, labels={parts.LABEL: "app"}),
    ]
    send(space, unmarked(11), *others, early[3], *first)
    space.set("other", manifestsFrom=[{"kind": "Secret", "name": "app-pack-secrets-13"}], allowEmpty=True)
    space.ready(SET)
    send(space, *reused)
    space.ready(SET)
    send(space, *current)
    until(lambda: parts.PACKED_FOR not in space.get(reused[1])["metadata"]["annotations"])
    send(space, reused[1])  # the next release goes back to it, and its set is late
    space.wait(SET, lambda body: "untidySince" not in body["status"]["packed"])
    assert there() == names_of(*others, early[3], reused[1], current[0])

    space.delete(SET)
    space.gone(SET)
    assert there() == names_of(*others, early[3], reused[1])


def test_a_half_sent_release_leaves_the_running_one_ready_and_a_changed_part_does_not(space):
    settings, login = m.config_map("settings"), m.secret("login", {})
    running, half_sent = (packed(space, settings, m.secret("login", {"key": n})) for n in "12")
    send(space, *running)
    releases.stored(space, SET)

    def reads():
        return sum(each["verb"] == "get" and "-pack-" in each["requestURI"] for each in space.requests())

    before = reads()
    send(space, half_sent[0])
    until(lambda: reads() > before)
    space.delete(settings)
    until(lambda: space.get(settings))
    space.ready(SET)
    assert space.get(login)["data"] == {"key": "MQ=="} and not space.events("SourceNotReady")
    assert not any("SourceNotReady" in str(each["status"]) for each in space.sets.versions())

    send(space, running[0] | {"data": half_sent[0]["data"]})
    space.reason(SET, "SourceNotReady", "its content differs")


def test_a_half_sent_release_hides_no_change_of_a_source_that_is_not_pinned(space):
    running, half_sent = (packed(space, m.secret("login", {"key": n})) for n in "12")
    running[-1]["spec"]["manifestsFrom"].append({"kind": "ConfigMap", "name": "more"})
    send(space, m.config_map("more", {"all.yaml": m.text(m.config_map("a"))}), *running)
    space.ready(SET)
    send(space, half_sent[0])
    space.reason(SET, "SourceNotReady", "its content differs")


def test_delete_hooks_outlast_their_sources_and_a_kill(alone):
    drain = m.job("drain", "task:running", notes=m.hook("pre-delete"))
    part, set_ = packed(alone, m.secret("login", {"a": "b"}), drain, helmHooks=["delete"])
    send(alone, part, set_)
    releases.stored(alone, SET)
    alone.operator.kill()
    alone.delete(part)
    alone.delete(SET)
    alone.operator.start()
    alone.reason(SET, "Deleting", "Job")
    assert alone.get(m.secret("login", {}))
    alone.run_pods("app=drain", "succeed")
    alone.gone(SET)
    assert alone.get(drain) is None and alone.get(m.secret("login", {})) is None
    until(lambda: alone.events("HooksSucceeded"))


def test_a_hook_pod_must_succeed_and_no_delete_hook_holds_a_namespace(space):
    spec = m.template("migrate", "task:ready", restartPolicy="OnFailure")["spec"]
    migrate = m.obj("v1", "Pod", "migrate", labels={"app": "migrate"}, notes=m.hook("pre-install"), spec=spec)
    never = m.job("drain", "task:running", notes=m.hook("pre-delete,post-delete"))
    app = space.set("app", migrate, m.config_map("a"), never, helmHooks=["delete"])
    space.reason(app, "Progressing", "has not succeeded yet")
    assert space.get(m.config_map("a")) is None
    space.run_pods("app=migrate", "succeed")
    space.ready(app)
    space.delete(app)
    until(lambda: space.get(never))
    space.delete(m.obj("v1", "Namespace", space.name))
    space.gone(app)


def test_pods_roll_with_their_secret_as_diff_predicts(space):
    web = m.deployment("web", notes={names.RESTART_ON: "Config"})
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]

    def release(password, **rest):
        """Whether `diff` says that the Deployment changes, and its template's annotation afterwards."""
        written = mset(web, m.secret("login", {"password": password}, **rest))
        said = cli("diff", "-f", "-", *at(space), input=m.text(written))
        assert said.code == 1 and password not in said.out
        space.apply(written)
        releases.stored(space, SET)
        return names.CONFIG in "".join(each for each in said.out.splitlines() if each[:1] in "+-"), version()

    def version():
        return space.get(web)["spec"]["template"]["metadata"]["annotations"][names.CONFIG]

    _, first = release("hunter2")
    assert release("hunter2", labels={"team": "web"}) == (False, first)
    predicted, second = release("hunter3")
    assert predicted and second != first and "hunter" not in yaml.dump(space.get(web))
    key = base64.b64decode(
        space.api.request("GET", f"{releases.SECRETS}/applygate-config-key")["data"]["key"]
    )
    login = m.secret("login", {})
    signed = f"{space.name}/app\nSecret {space.name}/login\n".encode() + restarts.content(space.get(login))
    assert second == f"Secret/login={hmac.new(key, signed, 'sha256').hexdigest()[:16]}"
    space.annotate(SET, names.ROLLBACK_TO, "2")
    releases.rolled_back(space, SET)
    assert version() == first
