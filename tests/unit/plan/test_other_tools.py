"""The marks of Flux, Argo CD and kpt."""

from types import SimpleNamespace

import pytest

from applygate.model import manifestset, names, ownership
from applygate.plan import annotations, builder, releases
from tests.cli.support import cli
from tests.support import manifests as m
from tests.support.plans import needs, plan

FLUX = "kustomize.toolkit.fluxcd.io/prune"
OPTIONS, HOOK = "argocd.argoproj.io/sync-options", "argocd.argoproj.io/hook"
LOCAL = "config.kubernetes.io/local-config"


async def build(*bodies):
    """A plan on a cluster that serves no kind."""

    async def resolve(*_):
        return None

    spec = manifestset.Spec.model_validate({"manifests": list(bodies)})
    inputs = builder.Inputs(names.Key("shop", "app"), spec, [])
    return await builder.build(inputs, SimpleNamespace(resolve=resolve), None)


@pytest.mark.parametrize(
    ("labels", "notes", "kept"),
    [
        ({FLUX: "disabled"}, {}, True),
        ({FLUX: "disabled"}, {FLUX: "enabled"}, True),
        ({}, {FLUX: "Disabled"}, True),
        ({}, {OPTIONS: "ServerSideApply=true, Delete=false"}, True),
        ({}, {"client.lifecycle.config.k8s.io/deletion": "detach"}, True),
        ({}, {OPTIONS: "PruneLast=false,Validate=false"}, False),
        ({FLUX: None}, {OPTIONS: None}, False),
        ({FLUX: "disabled"}, {names.PRUNE: "Always"}, False),
    ],
)
def test_keep_marks(labels, notes, kept):
    (step,) = plan(m.config_map("c", labels=labels, notes=notes)).values()
    assert step.keep == kept == annotations.is_kept(step.id, notes | labels)


@pytest.mark.parametrize(
    ("notes", "left_out"),
    [
        ({LOCAL: "yes"}, True),
        ({LOCAL: "false"}, False),
        ({LOCAL: None}, False),
        ({HOOK: "Skip"}, True),
        ({HOOK: "SyncFail, Skip"}, True),
        ({HOOK: "PreSync,PostDelete"}, False),
    ],
)
async def test_what_is_left_out_still_counts_for_the_digest_and_is_not_waited_for(notes, left_out):
    bodies = [m.config_map("marked", notes=notes), m.config_map("user", notes=needs("marked"))]
    built = await build(*bodies)
    assert built.digest == releases.digest(None, None, bodies)
    assert [str(id_) for id_ in built.plan.left_out] == ["ConfigMap shop/marked"] * left_out
    assert [len(step.needs) for step in built.plan.steps.values()] == ([0] if left_out else [0, 1])
    assert any("marked: left out" in each for each in built.plan.warnings) == left_out


async def test_a_set_of_nothing_but_local_config_renders_and_waits_for_no_kind():
    built = await build(m.obj("kpt.dev/v1", "Kptfile", "package", notes={LOCAL: "true"}))
    assert (built.plan.steps, built.unresolved) == ({}, frozenset())


async def test_an_object_is_not_left_out_for_sharing_its_name_with_a_hook():
    built = await build(m.job("db"), m.job("db", notes={HOOK: "SyncFail"}))
    assert (len(built.plan.steps), built.plan.left_out) == (1, frozenset())


async def test_argo_cds_waves_and_hooks_keep_their_meaning():
    def marks(hook=None, wave=None):
        return {HOOK: hook, "argocd.argoproj.io/sync-wave": wave}

    built = await build(
        m.job("smoke", notes=marks("PostSync")),
        m.config_map("late", notes=marks(wave="2")),
        m.job("seed", notes=marks("Sync", "1")),
        m.config_map("ours-wins", notes=marks(wave="9") | m.wave(0)),
        m.job("migrate", notes=marks("PreSync", "5")),
        m.job("backup", notes=marks("PreDelete")),
    )
    order = [(id_.name, step.rerun) for id_, step in built.plan.steps.items()]
    assert order == [
        ("migrate", True),
        ("ours-wins", False),
        ("seed", True),
        ("late", False),
        ("smoke", True),
    ]
    assert [each.body["metadata"]["name"] for each in built.delete_hooks.manifests] == ["backup"]
    assert not built.plan.warnings


@pytest.mark.parametrize(
    ("marks", "words"),
    [
        ({"notes": {"applygate.dev/purne": "Never"}}, "did you mean the annotation applygate.dev/prune?"),
        ({"notes": {"applygate.io/wave": "1"}}, "did you mean the annotation applygate.dev/wave?"),
        ({"notes": {"applygate.dev/shard": "a"}}, "did you mean the label applygate.dev/shard?"),
        ({"labels": {"applygate.dev/prune": "Never"}}, "is a label here, and must be an annotation"),
    ],
)
async def test_a_key_of_ours_that_would_have_no_effect_is_refused(marks, words):
    obstacle = (await build(m.config_map("c", **marks))).plan
    assert obstacle.reason == "RenderFailed" and words in obstacle.message


@pytest.mark.parametrize(
    "notes",
    [
        {OPTIONS: "Prune=confirm"},
        {OPTIONS: "Replace=true,Delete=confirm"},
        {"kapp.k14s.io/delete-strategy": "orphan"},
    ],
)
def test_a_mark_that_asks_for_confirmation_or_orphaning_keeps(notes):
    assert [step.keep for step in plan(m.config_map("c", notes=notes)).values()] == [True]


async def test_the_default_delete_hooks_do_not_enter_the_digest():
    with_hook = await build(m.config_map("c"), m.job("backup", notes=m.hook("pre-delete")))
    assert with_hook.delete_hooks.manifests and with_hook.digest == (await build(m.config_map("c"))).digest


async def test_a_jobs_mark_tells_nothing_of_a_secret():
    async def mark(password):
        built = await build(
            m.secret("login", {"password": password}), m.job("j", notes={names.RERUN: "OnChange"})
        )
        *_, job = built.plan.steps.values()
        assert built.digest not in job.raw.decode()
        return job.raw, job.content_hash

    (one, one_hash), (other, other_hash) = await mark("guess"), await mark("truth")
    assert one == other and one_hash != other_hash


@pytest.mark.parametrize(
    ("namespace", "tracked", "claimed"),
    [
        ("shop", "app:rbac.example.com/Role:shop/a:b", True),
        (None, "team_app:rbac.example.com/Role:argocd/a:b", True),
        ("shop", "unreadable", True),
        ("shop", "app:rbac.example.com/Role:mirror/a:b", False),
        ("shop", "app:rbac.example.com/Role:shop/a", False),
        ("shop", "app:/Role:shop/a:b", False),
    ],
)
def test_a_tracking_id_claims_only_the_object_that_it_names(namespace, tracked, claimed):
    marks = {
        "labels": {"argocd.argoproj.io/instance": "app"},
        "notes": {"argocd.argoproj.io/tracking-id": tracked},
    }
    live = m.obj("rbac.example.com/v1", "Role", "a:b", namespace=namespace, **marks)
    assert len(ownership.rivals(live)) == 2 * claimed


def test_pack_warns_of_marks_and_packs_their_objects_all_the_same():
    bodies = (
        m.job("wipe", notes={HOOK: "SyncFail"}),
        m.job("seed", notes={"argocd.argoproj.io/sync-wave": "1"}),
    )
    done = cli("pack", "app", "-f", "-", input=m.text(*bodies))
    assert done.code == 0 and "wipe" in done.out and names.WAVE not in done.out
    assert "Job wipe: left out" in done.err
