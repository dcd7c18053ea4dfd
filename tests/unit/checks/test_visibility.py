"""A restricted check learns nothing from a hidden field, and is rejected if it reads one."""

import pytest

from applygate.checks import evaluate, expression, visibility
from applygate.checks.cel import execution

VISIBLE = [
    "healthy",
    "create",
    "delete",
    "condition=Ready",
    "jsonpath={.status.phase}=Up",
    "jsonpath={.status}",
    "jsonpath={.status..phase}",
    "jsonpath={.status.*}",
    "jsonpath={.status.conditions[?(@.type=='Ready')].status}=True",
    "jsonpath={['status.phase']}",
    "jsonpath={['status','kind']}",
    "jsonpath={.metadata.labels.tier}=gold",
    "jsonpath={.metadata['name','generation']}",
    "jsonpath={['metadata.labels'].*}",
    "cel=self.status.phase == 'Up' && self.metadata.generation > 0",
    "cel=self['status'].phase == 'Up'",
    "cel=self[?'status'].hasValue() && self.?metadata.?labels[?'tier'].hasValue()",
    "cel=!has(self.metadata.deletionTimestamp) && has(self.status)",
    "cel=self.status.conditions.all(c, c.status == 'True')",
    "cel=self.status.phase != 'self.spec' // nor self.spec",
    "cel=!has(self.status.self) && !has(self.status.conditions[0].self)",
]
HIDDEN = [
    "jsonpath={.spec.dsn}",
    "jsonpath={.data}",
    "jsonpath={.*}",
    "jsonpath={[*].dsn}",
    "jsonpath={..dsn}",
    "jsonpath={..status}",
    "jsonpath={[?(@.dsn)]}",
    "jsonpath={['status','spec'].dsn}",
    "jsonpath={['spec.dsn']}",
    "jsonpath={.metadata}",
    "jsonpath={.metadata.*}",
    "jsonpath={.metadata..note}",
    "jsonpath={.metadata.annotations.note}",
    "jsonpath={.metadata['name','annotations']}",
    "jsonpath={['metadata.annotations'].note}",
    "jsonpath={.metadata.managedFields[0].fieldsV1}",
    "jsonpath={.spec.paused}=false",
    "cel=!has(self.spec.dsn)",
    "cel=!has(self.spec)",
    "cel=!('spec' in self)",
    "cel=size(self) == 4",
    "cel=self.all(key, key != 'spec')",
    "cel=self.?spec.?dsn.orValue('') == ''",
    "cel=!self[?'spec'].hasValue()",
    "cel=self['sp' + 'ec'].dsn != ''",
    "cel=self.status.phase == 'Up' && self.spec.dsn.startsWith('p')",
    "cel=cel.bind(it, self, !has(it.spec))",
    "cel=[self].all(it, !has(it.spec))",
    "cel=['spec'].all(status, !self[?status].hasValue())",
    "cel=!has(self.metadata.annotations)",
    "cel=!has(self.metadata.`annotations`)",
    "cel=!self.metadata[?'annot\\x61tions'].hasValue()",
    "cel=self.metadata.size() < 5",
    "cel=!has(.self.spec)",
    "cel=!('spec' in .self)",
    "cel=r'''it's''' != '' && !has(self.spec) && 'a' != ''",
    "cel='''a\\''' b''' != '' && !has(self.spec) && 'a' != ''",
]


def database(**hidden):
    status = {"phase": "Up", "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": "db", "generation": 1, "labels": {"tier": "gold"}} | hidden.pop("metadata", {})
    return {"apiVersion": "x.example/v1", "kind": "Database", "metadata": metadata, "status": status} | hidden


BARE = database()
FULL = database(
    spec={"dsn": "pg://app:hunter2@db", "paused": True},
    data={"dsn": "hunter2"},
    metadata={"annotations": {"note": "hunter2"}, "managedFields": [{"fieldsV1": {"v:hunter2": {}}}]},
)


def judge(check, body, restricted):
    context = evaluate.CheckContext(0.0, restricted=(check,) if restricted else ())
    return evaluate.evaluate(check, None, body, context)


@pytest.mark.parametrize("text", VISIBLE)
def test_a_check_on_visible_fields_is_allowed_and_has_the_verdict_of_the_whole_object(text):
    check = expression.parse(text)
    assert not visibility.reads_hidden_field(check)
    verdict = judge(check, FULL, restricted=True)
    assert verdict == judge(check, FULL, restricted=False)
    assert verdict.state == ("Pending" if text == "delete" else "Met")


@pytest.mark.parametrize("text", HIDDEN)
def test_a_check_that_may_read_a_hidden_field_is_found(text):
    check = expression.parse(text)
    if isinstance(check, expression.Cel):
        execution.validate(check.source, masked=False)
    assert visibility.reads_hidden_field(check)


@pytest.mark.parametrize("text", HIDDEN)
def test_a_restricted_check_that_is_run_all_the_same_cannot_tell_what_is_hidden(text):
    check = expression.parse(text)
    assert judge(check, FULL, restricted=True) == judge(check, BARE, restricted=True)


def test_health_reads_the_whole_object_while_its_fail_when_does_not():
    body = database(spec={"replicas": 3}, status={"readyReplicas": 1})
    checks = expression.parse("healthy"), expression.parse("cel=has(self.spec)")
    assert evaluate.evaluate(*checks, body, evaluate.CheckContext(0.0, restricted=checks)).state == "Pending"


def test_a_gates_status_is_stale_while_its_hidden_request_is_not_handled():
    request = {"annotations": {"applygate.dev/requested-at": "now"}}
    gate = database(metadata=request, apiVersion="applygate.dev/v1alpha1", kind="WaitGate")
    assert judge(expression.parse("condition=Ready"), gate, restricted=True).reason == "StaleStatus"
