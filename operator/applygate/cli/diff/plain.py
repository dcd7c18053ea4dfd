"""What `applygate apply` would do with plain manifests."""

from applygate.actions.actor import Actor
from applygate.claims import inventory_secret
from applygate.cli import claims, options
from applygate.cli.apply import planning, site
from applygate.cli.diff.compare import Finding, findings
from applygate.engine import prediction
from applygate.model import names


async def compare(
    where: options.Where, set_name: str | None, wanted: planning.Wanted
) -> dict[names.Key, list[Finding]]:
    """The findings for the files' objects, and for those that a set would prune. Nothing is written."""
    async with site.connect(where, set_name) as at:
        cluster = at.cluster
        record = site.record_in(await inventory_secret.get(at.cluster.own, at.key) if set_name else None)
        planned = await planning.plan(at, wanted, record)
        ours = claims.FileSet.of(at.key, cluster.own, record.stored, planned.plan)
        actor = Actor(
            cluster, await claims.gather(cluster, [ours]), at.key, cluster.own, planned.policy.adopt
        )
        previews = await prediction.predict(
            actor, record.stored, planned.plan, planned.policy, lambda id_: ()
        )
        return {at.key: findings(planned.plan, previews)}
