"""Checks that pass too early on a status, or would wait without saying why."""

import pytest

from tests.unit.checks.samples import verdict, widget


def accepted(generation, type_="Accepted"):
    return {"type": type_, "status": "True", "observedGeneration": generation}


def route(*parents):
    return widget({"parents": [{"name": name, **rest} for name, rest in zip("ab", parents, strict=False)]}, 2)


FRESH = {"conditions": [accepted(2), accepted(1, "Other")]}
IS_ACCEPTED = "p.conditions.exists(c, c.type == 'Accepted' && c.status == 'True')"
OF_ALL = [
    'jsonpath={.status.parents[*].conditions[?(@.type=="Accepted")].status}=True',
    'jsonpath={..conditions[?(@.type=="Accepted")]}',
    'jsonpath={.status.parents[?(@.conditions[0].status=="True")].name}',
    "cel=self.status.parents[1].conditions[0].status == 'True'",
    f"cel=self.status.parents.all(p, {IS_ACCEPTED})",
    "cel=self.status.parents.all(p, p.conditions.all(c, c.type != 'Accepted' || c.status == 'True'))",
    "cel=self.status.parents.all(p, p.conditions[0].?status.orValue('True') == 'True')",
    "cel=self.status.parents.all(p, p.conditions.exists(c, c.type == 'Accepted'))",
]
STALE = [{"conditions": [accepted(1)]}, {"observedGeneration": 1, "conditions": [accepted(None)]}]


@pytest.mark.parametrize("stale", STALE)
@pytest.mark.parametrize("text", OF_ALL)
def test_a_nested_entry_of_an_earlier_generation_is_stale(text, stale):
    found = verdict(text, route(FRESH, stale))
    assert found.reason == "StaleStatus" and "from generation 1, not 2" in found.message
    assert "None" not in found.message
    assert verdict("delete", route(FRESH, stale), fail_when=text).state == "Pending"
    assert verdict(text, route(FRESH, stale), ignore_observed_generation=True).state == "Met"
    assert verdict(text, route({"conditions": [accepted(2)]}, {"conditions": [accepted(2)]})).state == "Met"


@pytest.mark.parametrize("stale", STALE)
@pytest.mark.parametrize(
    "text",
    [
        'jsonpath={.status.parents[?(@.name=="a")].conditions[?(@.type=="Accepted")].status}=True',
        f"cel=has(self.status) && self.status.parents.exists(p, p.name == 'a' && {IS_ACCEPTED})",
        f"cel=self.status.parents.filter(p, p.name == 'a').all(p, {IS_ACCEPTED})",
    ],
)
def test_a_stale_entry_that_is_beside_the_point_holds_nothing_up(text, stale):
    assert verdict(text, route(FRESH, stale)).state == "Met"


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("condition=Accepted", "Pending"),
        ("jsonpath={.status.conditions[0].status}=True", "Pending"),
        ("cel=size(self.status.conditions) > 0", "Pending"),
        ("condition=Ready=False", "Met"),
        ("jsonpath={.status.phase}=Terminating", "Met"),
        ("jsonpath={.metadata.name}=w", "Met"),
        ("cel=has(self.metadata.deletionTimestamp) && has(self.status)", "Met"),
    ],
)
def test_the_status_of_an_object_that_is_being_deleted_meets_only_checks_about_that(text, state):
    conditions = [accepted(1), {"type": "Ready", "status": "False"}]
    body = widget({"conditions": conditions, "phase": "Terminating"})
    body["metadata"] |= {"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["a.b/c"]}
    found = verdict(text, body)
    assert found.state == state and ("being deleted, held by a.b/c" in found.message) == (state != "Met")


@pytest.mark.parametrize(
    ("path", "status", "state"),
    [
        ("['a.b']", {"a": {"b": 1}}, "Met"),
        ("['a.b']", {"a": {"b": 1}, "a.b": 2}, "Pending"),
        ("['a.b\\.c']", {"a": {"b.c": 1}}, "Met"),
        ("['a\\.b']", {"a": {"b": 1}}, "Pending"),
        (".a\\.b", {"a": {"b": 1}}, "Pending"),
    ],
)
def test_dots_in_brackets_are_steps_unless_a_key_has_the_whole_name(path, status, state):
    assert verdict(f"jsonpath=.status{path}=1", widget(status)).state == state


def built_in(api_version, kind, **status):
    return widget({"observedGeneration": 1, **status}, apiVersion=api_version, kind=kind)


DEPLOYMENT, JOB = built_in("apps/v1", "Deployment"), built_in("batch/v1", "Job")
FAILED_JOB = built_in("batch/v1", "Job", conditions=[accepted(1, "Failed")])


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ("jsonpath={.status.readyReplicas}=0", DEPLOYMENT),
        ("jsonpath=.status.active=0", JOB),
        ("jsonpath=.status.lag=0", widget({"phase": "Up"})),
        ("cel=self.status.readyReplicas == 0 && self.status.replicas < 1", DEPLOYMENT),
        ("cel=0 == self.status.active", JOB),
        ("cel=size(self.status.active) == 0", built_in("batch/v1", "CronJob")),
        ("condition=Ready", built_in("v1", "Pod", phase="Succeeded")),
        ("jsonpath={.status.phase}=Running", built_in("v1", "Pod", phase="Succeeded")),
        ("condition=Completed", built_in("batch/v1", "Job", conditions=[accepted(1, "Complete")])),
        ("condition=accepted", route(FRESH)),
    ],
)
def test_a_check_that_will_never_be_met_waits_and_gives_one_that_is(text, body):
    found = verdict(text, body)
    assert found.state == "Pending"
    assert verdict(found.message.rpartition(" use ")[2].removesuffix(" or healthy"), body).state == "Met"


def test_a_failed_run_says_so_and_how_to_fail_on_it():
    found = verdict("condition=Complete", FAILED_JOB)
    assert found.state == "Pending" and "the Job has failed" in found.message
    assert (
        verdict("condition=Complete", FAILED_JOB, found.message.partition("failWhen: ")[2]).state == "Failed"
    )


def test_a_zero_that_never_shows_is_pointed_out_early_and_in_fail_when():
    running = built_in("batch/v1", "Job", active=2)
    assert "it is 2; the API omits active" in verdict("jsonpath=.status.active=0", running).message
    assert "failWhen: the API omits" in verdict("healthy", running, "jsonpath=.status.active=0").message
    assert "omit" not in verdict("jsonpath=.status.active=1", JOB).message


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("url(self.status.name).getHost() == 'a'", "no function url(); of Kubernetes' own"),
        ("quantity(self.status.name) > quantity('1')", "isGreaterThan()"),
        ("semver(self.status.name).isLessThan(quantity('1'))", "two of a type"),
        ("self.status.name.isLessThan(quantity('1'))", "convert the text with quantity()"),
        ("self.status.name != quantity('1')", "use quantity() on both"),
        ("quantity(self.status.name).isGreatherThan(quantity('1'))", "did you mean isGreaterThan()"),
        ("sets.contains(self.status.all, [1])", "Kubernetes' own"),
        ("math.nope(self) > 0", "no function math.nope()"),
        ("self.status.all.any(x, x > 0)", "no function any(); use exists()"),
        ("self.status.name.startswith('a')", "did you mean startsWith()"),
        ("self.status.all.all(i, x, x > 0)", "takes one variable"),
        ("self.status.all.all(x, y.up)", "the macro's variable is x"),
        ("now() > timestamp(self.status.name)", "no clock"),
        ("self.status.name == Running", "write 'Running'"),
        ("self.status.up == True", "write true"),
        ("self.metadata.labels.my-key == 'a'", "in brackets"),
        ("status.name == 'a'", "write self.status.name"),
        ("self.status.name = 'a'", "compare with =="),
        ("self.status.all.name == 'a'", "pick an entry"),
        ("self.status.name > 1", "convert the text"),
    ],
)
def test_a_cel_error_names_what_is_wrong(source, phrase):
    found = verdict(f"cel={source}", widget({"name": "a", "all": [1]}))
    assert found.reason == "InvalidCheck" and phrase in found.message
    assert ("the object is `self`" in found.message) == ("self" not in source)
