"""`applygate.dev/restart-on: Config`."""

from types import SimpleNamespace

import pytest

from applygate.model import manifestset, names
from applygate.plan import builder, releases, restarts
from tests.support import manifests as m

ASKED = {names.RESTART_ON: "Config"}
USES = [
    ("ConfigMap", {"volumes": [{"configMap": {"name": "c"}}]}),
    ("Secret", {"volumes": [{"secret": {"secretName": "c"}}]}),
    ("ConfigMap", {"volumes": [{"projected": {"sources": [{"configMap": {"name": "c"}}]}}]}),
    ("Secret", {"volumes": [{"projected": {"sources": [{"secret": {"name": "c"}}]}}]}),
    ("ConfigMap", {"containers": [{"envFrom": [{"configMapRef": {"name": "c"}}]}]}),
    ("Secret", {"initContainers": [{"envFrom": [{"secretRef": {"name": "c"}}]}]}),
    ("ConfigMap", {"initContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "c"}}}]}]}),
    ("Secret", {"containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "c"}}}]}]}),
]


async def build(*bodies, history=(), **spec):
    async def resolve(*_):
        return None

    async def sign(secret, users):
        return names.short_hash(restarts.content(secret.body))

    spec = manifestset.Spec.model_validate({"manifests": list(bodies)} | spec)
    inputs = builder.Inputs(names.Key("shop", "app"), spec, [], status={"history": history}, sign=sign)
    return await builder.build(inputs, SimpleNamespace(resolve=resolve), None)


def web(built):
    return next(step for id_, step in built.plan.steps.items() if id_.name == "web")


def workload(pod, notes=ASKED):
    return m.deployment("web", notes=notes, spec={"template": m.template("web", "app:1", **pod)})


@pytest.mark.parametrize(("kind", "pod"), USES)
async def test_only_the_data_of_a_used_config_changes_the_workload(kind, pod):
    used, other = (m.config_map, m.secret) if kind == "ConfigMap" else (m.secret, m.config_map)

    async def planned(value, unrelated):
        configs = used("c", {"k": value}, labels={"n": unrelated}), other("c", {"k": unrelated})
        return web(await build(workload(pod), *configs, revision=unrelated))

    first = await planned("1", "a")
    assert (await planned("1", "b")).raw == first.raw != (await planned("2", "a")).raw
    assert [(each.kind, each.name) for each in first.needs] == [(kind, "c")]


async def test_a_cron_job_is_marked_in_its_jobs_template():
    template = m.template("web", "app:1", **USES[0][1]) | {"metadata": None}
    cron = m.obj(
        "batch/v1", "CronJob", "web", notes=ASKED, spec={"jobTemplate": {"spec": {"template": template}}}
    )
    step = web(await build(cron, m.config_map("c")))
    assert restarts.version_in(step.body, step.needs[0])


@pytest.mark.parametrize("notes", [m.hook("pre-install"), {names.APPLY: "IfNotPresent"}])
async def test_a_config_that_releases_do_not_update_rolls_nothing(notes):
    assert (
        names.CONFIG.encode()
        not in web(await build(workload(USES[0][1]), m.config_map("c", notes=notes))).raw
    )


async def test_a_release_of_an_earlier_operator_is_not_marked():
    bodies = workload(USES[0][1]), m.config_map("c")
    history = releases.History().begin(None, (await build(*bodies)).digest, now=0, keep=0).to_json()
    assert names.CONFIG.encode() not in web(await build(*bodies, history=history)).raw
    assert names.CONFIG.encode() in web(await build(*bodies, history=history, revision="2")).raw


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        ([workload({}, {names.RESTART_ON: "config"})], "must be Config"),
        ([m.service("web", notes=ASKED)], "Pod template"),
        ([m.job("web", notes=ASKED)], "cannot roll"),
        ([workload(USES[0][1]), m.config_map("c", notes=m.wave(1))], "needs ConfigMap shop/c"),
    ],
)
async def test_what_cannot_work_does_not_render(bodies, words):
    obstacle = (await build(*bodies)).plan
    assert obstacle.reason == "RenderFailed" and words in obstacle.message
