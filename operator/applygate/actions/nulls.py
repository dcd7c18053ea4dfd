"""Keys that a template left blank. A create drops those that may not be null, and an apply refuses them."""

from applygate.kube.errors import ApiError
from applygate.model import fields, objects
from applygate.model.objects import Json, dig


def without_refused(body: Json, refusal: ApiError) -> Json:
    """A manifest without the null fields that a refusal blames. It equals the manifest if there are none."""
    blamed = {each.get("field") for each in refusal.causes}
    nulls = [path for path in fields.leaves(body) if isinstance(path[-1], str) and dig(body, *path) is None]
    if body.get("parameters") == {} and not objects.is_custom(objects.identify(body).group):
        nulls.append(("parameters",))  # a StorageClass takes an empty map for a change to one that is absent
    refused = [path for path in nulls if fields.spell(path).replace("\\.", ".") in blamed]
    return fields.edited(body, [(path, fields.ABSENT) for path in refused])
