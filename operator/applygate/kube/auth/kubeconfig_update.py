"""Writes renewed tokens into a kubeconfig. A reader sees the old file or the new one, never a part."""

import asyncio
import contextlib
import errno
import json
import os
import shutil
import sys
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import cast

import yaml

from applygate.kube.auth import kubeconfig
from applygate.kube.errors import ConfigError

_ABANDONED_SECONDS = 35  # longer than the requests that are made under the lock
_TEXT = "tag:yaml.org,2002:str"


class Update:
    """The right to replace one file. It lies in having created the draft that will take the file's place."""

    def __init__(self, path: str) -> None:
        self._file = Path(os.path.realpath(path))  # a link stays a link
        self._draft = self._file.with_name(f".{self._file.name}.applygate")
        self._is_held = False

    def try_to_lock(self) -> bool:
        """Create the draft, unless another command has. One that a killed command left is removed."""
        try:
            os.close(os.open(self._file, os.O_WRONLY))  # a read-only file is not to be replaced
            self._draft.touch(mode=0o600, exist_ok=False)
            self._is_held = True
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                if abs(time.time() - self._draft.stat().st_mtime) > _ABANDONED_SECONDS:
                    self._draft.unlink()
        except OSError as error:
            raise ConfigError(f"cannot save a renewed login in {self._file}: {error.strerror}") from None
        return self._is_held

    def unlock(self) -> None:
        if self._is_held:
            self._is_held = False
            self._draft.unlink(missing_ok=True)

    def save_tokens(self, user: str, tokens: Mapping[str, str]) -> None:
        """Set fields of a user's auth-provider. The file keeps its mode, its owner and all other values."""
        content = _with_tokens(kubeconfig.decode(self._file.read_bytes()), user, tokens).encode()
        with self._draft.open("wb") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
        if sys.platform != "win32":
            old = self._file.stat()
            with contextlib.suppress(PermissionError):  # only root can, and only root needs to
                os.chown(self._draft, old.st_uid, old.st_gid)
        shutil.copymode(self._file, self._draft)
        try:
            self._draft.replace(self._file)
            self._is_held = False
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            self._file.write_bytes(content)  # a file that is mounted into a container cannot be replaced


@contextlib.asynccontextmanager
async def locked(path: str) -> AsyncIterator[Update]:
    """Wait until no other command of ours updates the file. Raises ConfigError if it cannot be written."""
    update = Update(path)
    while not update.try_to_lock():
        await asyncio.sleep(0.05)
    try:
        yield update
    finally:
        update.unlock()


def _with_tokens(text: str, user: str, tokens: Mapping[str, str]) -> str:
    """Return a kubeconfig's text with the tokens set. JSON stays JSON."""
    with contextlib.suppress(json.JSONDecodeError):
        config = json.loads(text)
        entry = next(each for each in config["users"] if each.get("name") == user)
        entry["user"]["auth-provider"]["config"].update(tokens)
        return json.dumps(config, indent=2) + "\n"
    # As nodes, since they keep their quotes: kubectl would read a bare `y` as true.
    root = cast(yaml.MappingNode, yaml.compose(text, yaml.SafeLoader))
    node = next(each for each in _field(root, "users").value if _field(each, "name").value == user)
    for key in ("user", "auth-provider", "config"):
        node = _field(node, key)
    node.value = [pair for pair in node.value if pair[0].value not in tokens]
    node.value += [
        (yaml.ScalarNode(_TEXT, key), yaml.ScalarNode(_TEXT, token, style='"'))
        for key, token in tokens.items()
    ]
    return str(yaml.serialize(root, width=sys.maxsize, allow_unicode=True))


def _field(mapping: yaml.MappingNode, name: str) -> yaml.MappingNode:
    yaml.SafeLoader("").flatten_mapping(mapping)  # takes in what `<<` merges
    found: yaml.MappingNode = {key.value: value for key, value in mapping.value}[name]
    return found
