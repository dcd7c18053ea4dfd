"""Apply manifests, keep each failure in sight, and wait for what is not there yet."""

from applygate.compat import hook

hook.install()
