"""Write objects as YAML that kubectl, and our own reader, read back as the same objects."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from applygate.model.objects import Json
from applygate.render import scalars

_OTHER_BREAKS = re.compile("[\r\x85\u2028\u2029\ufeff]")


class _Dumper(yaml.CSafeDumper):
    """A dumper that writes a repeated value out again, with no anchor or alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    if _OTHER_BREAKS.search(text) or not isinstance(scalars.plain(text), str):
        style = '"'  # PyYAML alone would leave `y`, `1e3` and `0o10` bare
    else:
        style = "|" if "\n" in text else ""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(bodies: Iterable[Json]) -> str:
    """Write objects as YAML documents, with their keys in order and no line folded."""
    return str(yaml.dump_all(bodies, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30))
