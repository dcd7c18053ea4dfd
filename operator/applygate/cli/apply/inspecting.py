"""`status --set`: what an inventory says, with the health that its objects have now."""

import json
import time
from dataclasses import replace

from applygate.checks import health
from applygate.checks.health import Health
from applygate.claims import inventory_secret
from applygate.cli import options, terminal
from applygate.cli.apply import records, report, site
from applygate.cli.status import tables
from applygate.engine import drift
from applygate.engine.contract import Facts
from applygate.engine.ledger import Ledger
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary
from applygate.observe.observer import Observer
from applygate.plan import steps
from applygate.plan.releases import History

_CHANGED = "it has been changed since it was applied"


class _Deaf:
    """The listener of an observer that is asked only once."""

    def lists(self, id_: ObjectId) -> bool:
        return False

    def wake(self) -> None: ...
    def on_object(self, id_: ObjectId, matters: bool) -> None: ...
    def on_kinds(self, ids: list[ObjectId]) -> None: ...


async def status(where: options.Where, name: str, as_json: bool, full: bool) -> None:
    """Print the set's summary. Nothing is written."""
    async with site.connect(where, name) as at:
        secret = await at.read_secret()
        record = site.record_in(secret)
        if secret is None or not record.status:
            raise at.no_such_set()
        history = History.of(record.status)
        stored = record.stored
        ledger = Ledger(stored.entries, stored.failures)
        planned = records.outlines(record.status, stored.entries)
        async with at.environment(ledger.entries) as environment:
            observer = environment.observer(at.key, _Deaf(), stored.endings)
            try:
                await observer.refresh(environment.account, ledger.entries, {}, planned, time.time())
                facts = _facts(ledger, planned, observer, history.has_succeeded)
                facts = replace(facts, waits=records.waits(record.status, stored.entries))
            finally:
                observer.close()
    if lock := inventory_secret.lock_on(secret):
        terminal.complain("warning", f"a run is at work on this set, or was killed: {lock.holder}")
    summary = report.summarize(at.key, facts, history, {})
    if as_json:
        terminal.emit(json.dumps(summary, indent=2) + "\n")
    else:
        terminal.show(tables.page(summary, terminal.width(), full))


def _facts(ledger: Ledger, planned: dict[ObjectId, steps.Step], observer: Observer, succeeded: bool) -> Facts:
    changed = [
        id_
        for id_, step in planned.items()
        if not step.if_absent and _is_changed(ledger.entries[id_], observer.objects.get(id_))
    ]
    # Until a release has succeeded, health counts only for the content that it applied.
    withheld = {} if succeeded else dict.fromkeys(changed, Health("InProgress", _CHANGED))
    return Facts(
        entries=ledger.entries,
        refusals=ledger.refusals,
        since=ledger.since,
        causes={},
        health={**observer.health, **withheld},
        drifts=dict.fromkeys(changed, _CHANGED),
        by_command=True,
    )


def _is_changed(entry: Entry, live: Summary | None) -> bool:
    if entry.state != "Applied" or live is None:
        return False
    # Of those kinds only metadata is cached, and with no manifest to compare, any write would look like one.
    if entry.id.group_kind in health.STATUSLESS:
        return live.fields_hash != entry.fields_hash
    return drift.is_changed(entry, live)
