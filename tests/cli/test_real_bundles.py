"""The main job, on the output of real tools, sent with the real kubectl."""

import json
import random

import pytest
import yaml

from applygate.sandbox import programs
from tests.cli.support import at, cli, mset, shell_in
from tests.support import manifests as m
from tests.support.waiting import until

HOOKS = {
    "migrate": "pre-install,pre-upgrade",
    "announce": "post-install,post-upgrade",
    "farewell": "pre-delete",
}


@pytest.fixture
def shell(space, tmp_path):
    return shell_in(space, tmp_path, programs.fetch(["flux 2.*"]))


def becomes_ready_and_opens_a_gate(space, bundle):
    written = mset(manifestsYaml=bundle, serviceAccountName=space.account())
    space.reason(space.gate("after", m.check(written, "condition=Ready")), "ObjectNotFound")
    space.kubectl("apply", "--server-side", "-f", "-", input=m.text(written))
    waited = cli("wait", "mset/app", "--timeout=80s", *at(space))
    assert waited.code == 0, waited.err
    space.kubectl("wait", "--for=condition=Ready", "gate/after", "--timeout=45s")

    bodies = list(filter(None, yaml.load_all(bundle, yaml.CSafeLoader)))
    shown = json.loads(cli("status", "mset/app", "-o", "json", *at(space)).out)["objects"]
    assert sorted((each["kind"], each["name"]) for each in shown) == sorted(
        (each["kind"], each["metadata"]["name"]) for each in bodies
    )
    compared = cli("diff", "-f", "-", *at(space), input=m.text(written))
    assert compared.code == 0, compared.out
    return bodies


def test_flux_install(space, shell):
    bodies = becomes_ready_and_opens_a_gate(
        space, shell(f"flux install --export --namespace {space.name}-flux")
    )
    assert sum(each["kind"] == "CustomResourceDefinition" for each in bodies) > 5
    deployments = [space.get(each) for each in bodies if each["kind"] == "Deployment"]
    assert deployments and all(each["status"]["readyReplicas"] == 1 for each in deployments)


def test_a_new_helm_chart(space, shell):
    becomes_ready_and_opens_a_gate(
        space, shell("helm create web >&2 && helm template web ./web --skip-tests")
    )
    assert space.get(m.deployment("web"))["status"]["readyReplicas"] == 1


def test_a_chart_with_hooks_through_pack(space, shell, tmp_path):
    shell("helm create web")  # it comes with a test hook
    hooks = [m.job(name, notes={"helm.sh/hook": when}) for name, when in HOOKS.items()]
    (tmp_path / "web/templates/hooks.yaml").write_text(m.text(*hooks))

    def release(tag):
        pack = f"applygate pack web -f - -n {space.name} --revision {tag}"
        shell(f"helm template web ./web --set image.tag={tag} | {pack} | kubectl apply -f -")
        assert cli("wait", "mset/web", "--timeout=1m", *at(space)).code == 0
        jobs = {each["metadata"]["name"]: each for each in space.list("batch/v1", "Job")}
        assert jobs.keys() == {"migrate", "announce"} and all(
            each["status"]["succeeded"] for each in jobs.values()
        )
        # Versions are etcd's revisions, so they order writes across kinds.
        pods = space.list("v1", "Pod")
        (app,) = (each for each in pods if each["spec"]["containers"][0]["image"] == f"nginx:{tag}")
        order = [
            int(each["metadata"]["resourceVersion"]) for each in (jobs["migrate"], app, jobs["announce"])
        ]
        assert order == sorted(order) and not any("test" in each["metadata"]["name"] for each in pods)
        return {each["metadata"]["uid"] for each in jobs.values()}

    assert not release("v1") & release("v2")
    until(lambda: any("(test)" in each["message"] for each in space.events("ManifestWarning")))


def test_six_megabytes_of_crds_through_pack_and_client_side_apply(space, shell, tmp_path):
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlucm", k=chance.randint(2, 10))) for _ in range(800)]

    def large(kind):
        fields = {
            f"field{n}": {"type": "string", "description": " ".join(chance.choices(words, k=72))}
            for n in range(1000)
        }
        spec = {"type": "object", "properties": fields}
        return m.crd(space.group, kind, {"type": "object", "properties": {"spec": spec}})

    crds = [large(f"Large{letter}") for letter in "abcdefghijk"]
    last = m.obj(f"{space.group}/v1", "Largek", "one", spec={"field999": "set"})
    (tmp_path / "bundle.yaml").write_text(m.text(*crds, last))
    assert (tmp_path / "bundle.yaml").stat().st_size > 6_000_000 and len(json.dumps(crds[0])) > 512 * 1024

    pack = f"applygate pack big -f bundle.yaml -n {space.name} --service-account {space.account()}"
    try:
        assert shell(f"{pack} | kubectl apply -f -").count("configmap/big-pack-") > 1
        waited = cli("wait", "mset/big", "--timeout=80s", *at(space))
        assert waited.code == 0, waited.err
        assert space.get(last)["spec"] == last["spec"]
        assert space.get(crds[-1])["spec"]["versions"] == crds[-1]["spec"]["versions"]
    finally:  # they would slow down every later kubectl
        space.clear()
        space.kubectl(
            "delete",
            "--wait=false",
            "--ignore-not-found",
            "crd",
            *(each["metadata"]["name"] for each in crds),
        )
