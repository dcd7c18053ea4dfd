"""Running `applygate apply` on a test's manifests."""

import json

from tests.cli.support import Running, at, cli
from tests.support import manifests as m

OWNER = "applygate.dev/owner"


def apply(space, *bodies, flags=(), where=None):
    """Apply from a pipe, for at most a minute."""
    arguments = "apply", "-f", "-", "--timeout", "60s", *flags, *(where or at(space))
    return cli(*arguments, input=m.text(*bodies))


def applied(space, *bodies, flags=(), where=None):
    done = apply(space, *bodies, flags=flags, where=where)
    assert done.code == 0, done.out + done.err
    return done


def started(space, folder, *bodies, flags=(), where=None, **options):
    """The command as a process."""
    file = folder / f"{len(list(folder.iterdir()))}.yaml"
    file.write_text(m.text(*bodies))
    return Running("apply", "-f", file, *flags, *(where or at(space)), **options)


def as_json(done):
    """The summary, with its objects by name."""
    summary = json.loads(done.out)
    return summary | {"objects": {each["name"]: each for each in summary["objects"]}}


def as_account(space, name="person", role="edit", everywhere=False):
    """The flags of someone with a ClusterRole in this namespace."""
    token = space.plane.token_for(space.name, space.account(name, role, everywhere))
    return "--kubeconfig", space.plane.kubeconfig_for(token), "-n", space.name


def inventory_secret(name="app"):
    return m.obj("v1", "Secret", f"applygate-set-{name}")


def uid(space, body):
    return space.get(body)["metadata"]["uid"]
