"""The errors for mistakes in a user's manifests. A message says where, and never quotes a secret."""


class RenderError(Exception):
    """The sources or patches cannot become objects."""


class TooLarge(RenderError):
    """The input exceeds one of the limits in `render.limits`."""
