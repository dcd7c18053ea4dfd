"""The size limits of one render. docs/manifests.md states these figures."""

from dataclasses import dataclass
from typing import Any

import orjson

from applygate.render.errors import RenderError, TooLarge

MIB = 2**20

MAX_OBJECTS = 5_000
MAX_BYTES = 64 * MIB  # of the sources once unzipped, and again of the objects as JSON
MAX_VALUES = 5_000_000  # memory use depends on the number of values more than on their bytes
MAX_DEPTH = 128

# Each ratio applies only above its floor, since a small input may repeat itself freely.
MAX_ALIAS_RATIO = 100
ALIAS_FLOOR = 10_000
MAX_GZIP_RATIO = 500
GZIP_FLOOR = 8 * MIB

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_MANY_VALUES = f"the objects hold more than {MAX_VALUES:,} values"
TOO_MANY_BYTES = f"the objects come to more than {MAX_BYTES // MIB} MiB"


@dataclass
class Budget:
    """How many more objects, bytes of JSON and values one render may produce."""

    objects: int = MAX_OBJECTS
    size: int = MAX_BYTES
    values: int = MAX_VALUES

    def charge(self, body: Any, where: str) -> bytes:
        """Subtract one object from the budget, and return the object as JSON.

        Raises TooLarge past a limit, and RenderError if the object is not valid JSON. Both messages start
        with `where`.
        """
        self.objects -= 1
        if self.objects < 0:
            raise TooLarge(f"{where}: more than {MAX_OBJECTS:,} objects; split them over several sets")
        self._charge_values(body, where)
        try:
            encoded = orjson.dumps(body)
        except orjson.JSONEncodeError:
            raise RenderError(
                f"{where}: holds half a surrogate pair, or a number that is too large"
            ) from None
        self.size -= len(encoded)
        if self.size < 0:
            raise TooLarge(f"{where}: {TOO_MANY_BYTES}")
        return encoded

    def _charge_values(self, body: Any, where: str) -> None:
        level = [body]
        for _ in range(MAX_DEPTH):
            self.values -= sum(map(len, level))
            if self.values < 0:
                raise TooLarge(f"{where}: {TOO_MANY_VALUES}")
            level = [
                child
                for parent in level
                for child in (parent.values() if type(parent) is dict else parent)
                if type(child) in (dict, list)
            ]
            if not level:
                return
        raise TooLarge(f"{where}: {TOO_DEEP}")
