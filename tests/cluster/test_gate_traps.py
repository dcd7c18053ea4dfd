"""Where a gate could open too early, or wait without saying why."""

from applygate.model import times
from tests.cluster.test_gates import selecting
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.waiting import until

IS_UP = "jsonpath={.data.state}=up"


def state(space, name, value):
    return space.apply(m.config_map(name, {"state": value}, labels={"tier": "db"}))


def test_a_job_that_is_removed_as_it_ends_still_counts_even_after_a_restart(alone):
    jobs = {
        name: m.job(name, "task:running", {"ttlSecondsAfterFinished": 0}, labels={"run": name})
        for name in "ab"
    }
    good, bad = (m.check(alone.apply(job)) for job in jobs.values())
    latched = alone.gate(
        "latched", selecting("Job", {"run": "a"}, "condition=Complete", "batch/v1"), latch=True
    )
    later = alone.gate("later", good, m.check(m.config_map("c"), "create"), latch=True)
    level, failed = alone.gate("level", good), alone.gate("failed", bad)
    for gate in (latched, later, level, failed):
        alone.wait(gate, bool)
    alone.run_pods("app=a", "succeed")
    alone.run_pods("app=b", "fail")
    alone.ready(latched)
    alone.reason(level, "ObjectNotFound")
    until(
        lambda: any(
            is_true(each, "Ready") for each in alone.gates.versions() if each["metadata"]["name"] == "level"
        )
    )
    alone.gone(jobs["b"])
    alone.reason(failed, "CheckFailed", "has since been removed")
    # The message goes on to quote the Job's Pod until the gate has seen the Job go.
    before = alone.wait(failed, lambda body: body["status"]["checks"][0]["message"].endswith("been removed"))
    alone.wait(later, lambda body: body["status"]["checks"][0].get("observed") == "(removed)")
    alone.operator.kill()
    alone.operator.start()
    alone.apply(m.config_map("c"))
    alone.ready(later)
    assert alone.get(failed) == before
    alone.request_again(latched)
    alone.reason(latched, "ObjectNotFound")


def test_the_server_says_what_was_meant(space):
    cases = [
        ("batch/v1beta1", "CronJob", "healthy", "KindNotFound", "did you mean batch/v1 CronJob"),
        ("v1", "sts", "healthy", "KindNotFound", "did you mean apps/v1 StatefulSet"),
        ("v1", "configmaps", "create", "KindNotFound", "did you mean v1 ConfigMap"),
        ("v1", "Service", "jsonpath={.spec.type}=Loadbalancer", "UnknownField", "did you mean LoadBalancer"),
        ("v1", "Pod", "cel=self.spec.containers.all(c, c.imge != '')", "UnknownField", "did you mean image"),
    ]
    for number, (api_version, kind, check, reason, words) in enumerate(cases):
        space.reason(space.gate(f"g{number}", m.check(m.obj(api_version, kind, "x"), check)), reason, words)


def test_checks_that_are_met_one_after_the_other_open_nothing(proxied):
    first, second = state(proxied, "first", "up"), state(proxied, "second", "down")

    def swap(request):
        if request.path.endswith("/configmaps/second"):
            state(proxied, "first", "down")
            state(proxied, "second", "up")

    proxied.proxy.fault = swap
    gate = proxied.gate("g", m.check(first, IS_UP), m.check(second, IS_UP), latch=True)
    assert "first" in condition(proxied.reason(gate, "ValueDiffers"), "Ready")["message"]

    def keep_busy(request):
        if "/configmaps/" in request.path:
            for each in (first, second):
                proxied.annotate(each, "beat", str(len(proxied.proxy.seen)))

    proxied.proxy.fault = keep_busy
    state(proxied, "first", "up")
    proxied.ready(gate)


def test_stable_for_does_not_run_out_while_a_selector_has_no_watch(proxied):
    space, check = proxied, selecting("ConfigMap", {"tier": "db"}, IS_UP)
    state(space, "a", "up")
    open_gate = space.ready(space.gate("open", check, stableFor="100ms"))
    long = space.reason(space.gate("long", check, stableFor="1h"), "Stabilizing")
    space.proxy.fault = lambda request: (
        503 if "watch" in request.query and "configmaps" in request.path else None
    )
    space.proxy.cut_watches()
    gate = space.gate("g", check, stableFor="100ms", latch=True)
    since = space.reason(gate, "Stabilizing")["status"]["metSince"]
    state(space, "a", "up ")  # a change, but no break
    restarted = space.wait(gate, lambda body: times.parse(body["status"]["metSince"]) > times.parse(since))
    assert not is_true(restarted, "Ready")
    space.proxy.fault = lambda request: None
    space.ready(gate)
    assert [space.get(each)["status"] for each in (open_gate, long)] == [open_gate["status"], long["status"]]
