"""A short way to write the custom resources that the tests of health judge. All are model-labelled."""


def conditions(*written):
    """A status with conditions written as `Type`, `Type=False`, `Type=False/Reason` or `Type@generation`."""
    entries = []
    for each in " ".join(written).split():
        each, _, generation = each.partition("@")
        name, _, rest = each.partition("=")
        status, _, reason = rest.partition("/")
        entry = {"type": name, "status": status or "True"}
        entry |= {"reason": reason} if reason else {}
        entries.append(entry | ({"observedGeneration": int(generation)} if generation else {}))
    return {"conditions": entries}


def resource(name, status=None, spec=None, **metadata):
    """An object at generation 2. `name` is `group/Kind` or `group/version/Kind`."""
    api, _, kind = name.rpartition("/")
    return {
        "apiVersion": api if "/" in api else f"{api}/v1",
        "kind": kind,
        "metadata": {"name": "x", "namespace": "shop", "generation": 2, **metadata},
        "spec": spec or {},
        "status": status,
    }
