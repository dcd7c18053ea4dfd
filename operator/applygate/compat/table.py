"""The one table of released names and where they are now. Module paths leave out `applygate.`."""

# For each released module, where its names are now, as `module:name`. `*` is the module that has the rest.
MOVED: dict[str, dict[str, str]] = {
    "cli.comparing": {"*": "cli.diff.compare"},
    "cli.demo": {"demo": "cli.demo.command:demo"},
    "cli.diff": {"diff": "cli.diff.command:diff"},
    "cli.difftext": {"*": "cli.diff.report"},
    "cli.following": {"*": "cli.status.versions"},
    "cli.impersonating": {"*": "cli.diff.account"},
    "cli.masking": {"*": "cli.diff.masking"},
    "cli.progress": {"*": "cli.status.progress"},
    "cli.render": {"Format": "cli.render.command:Format", "render": "cli.render.command:render"},
    "cli.rendering": {"*": "cli.render.objects"},
    "cli.stage": {"*": "cli.demo.stage"},
    "cli.standing": {"*": "cli.status.summary"},
    "cli.status": {name: f"cli.status.command:{name}" for name in ("Format", "Subject", "status", "wait")},
    "cli.tables": {"*": "cli.status.tables"},
    "cli.tour": {"*": "cli.demo.tour"},
    "cli.watching": {"*": "cli.status.follow"},
    "kube.session": {"*": "runtime.kopf_adapter.session"},
    "runtime.wiring": {"*": "runtime.kopf_adapter.watching"},
    "sets.ordering": {"wave_of": "model.inventory:wave_of"},
}

# For each of today's modules, its classes and functions with their old and new attributes and arguments.
RENAMED: dict[str, dict[str, dict[str, str]]] = {
    "model.inventory": {"Entry": {"content": "content_hash", "fields": "fields_hash"}},
    "model.results": {
        "Request": {"brake": "suspension"},
        "Result": {"then": "after_store", "released": "finalized"},
    },
    "runtime.kopf_adapter.session": {"authenticated_session": {"saw": "on_success"}},
}
