"""The one table of released names and where they are now. Module paths leave out `applygate.`."""

# For each released module, where its names are now, as `module:name`. `*` is the module that has the rest.
MOVED: dict[str, dict[str, str]] = {
    "kube.session": {"*": "runtime.kopf_adapter.session"},
    "runtime.wiring": {"*": "runtime.kopf_adapter.watching"},
}

# For each of today's modules, its classes and functions with their old and new attributes and arguments.
RENAMED: dict[str, dict[str, dict[str, str]]] = {
    "runtime.kopf_adapter.session": {"authenticated_session": {"saw": "on_success"}},
}
