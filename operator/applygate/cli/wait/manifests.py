"""The objects that `wait -f` is about."""

from collections.abc import Sequence

from applygate.cli import files
from applygate.cli.exits import Trouble
from applygate.cli.wait.targets import Target
from applygate.model import objects
from applygate.model.masking import Secrets
from applygate.render import reading


def targets(filenames: Sequence[str], recursive: bool | None) -> tuple[list[Target], Secrets]:
    """A target for each distinct object of the files, and their secrets. Raises Trouble if there is none."""
    sources = files.read(filenames, recursive).sources
    bodies = [each.body for each in reading.read([], sources)]
    if not bodies:
        raise Trouble(f"there is no object in {', '.join(each.name for each in sources)}")
    defined = {
        objects.defined_kind(body) for body in bodies if objects.identify(body).group_kind == objects.CRD
    }
    found = (
        Target(id_.kind, id_.name, id_.namespace or None, body["apiVersion"], id_.group_kind in defined)
        for body, id_ in zip(bodies, map(objects.identify, bodies), strict=True)
    )
    return list(dict.fromkeys(found)), Secrets.among(lambda: bodies)
