"""A small operator, run with `kopf run`. Like most, it writes a phase and names no generation."""

import asyncio
import os
import time

import kopf

RESOURCE = os.environ["DATABASE_GROUP"], "v1", "databases"


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.create(*RESOURCE)
@kopf.on.update(*RESOURCE)
async def migrate(spec, patch, **_):
    await asyncio.sleep(spec["seconds"])
    patch.status["phase"] = "Failed" if spec["fails"] else "Ready"
    patch.status["conditions"] = [{"type": "Stalled", "status": str(spec["fails"])}]
    if spec["fails"]:
        raise kopf.PermanentError("the migration failed")


@kopf.timer(*RESOURCE, interval=1)
async def tick(patch, **_):
    patch.status["lastCheckTime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
