"""The login that each kind of kubeconfig user results in. No server is needed."""

import asyncio
import json
import os
import pty
import ssl
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from applygate.cli import files, options
from applygate.kube.auth import credentials, kubeconfig
from applygate.kube.errors import ConfigError
from applygate.kube.http import tls
from applygate.runtime.kopf_adapter import session
from applygate.sandbox import certificates


@pytest.fixture
def load(tmp_path):
    def of(user, **cluster):
        config = {
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return credentials.Credentials(str(tmp_path / "config"))

    return of


def plugin(tmp_path, status=(), **fields):
    """Make a user whose exec plugin logs its input in `runs`, and prints a new token each time."""
    answer = json.dumps({"status": {"token": "%s"} | dict(status)})
    script = f"echo \"$KUBERNETES_EXEC_INFO\" >> {tmp_path}/runs; printf '{answer}' $$"
    return {"exec": {"command": "sh", "args": ["-c", script]} | fields}


def runs(tmp_path):
    return [json.loads(line)["spec"] for line in (tmp_path / "runs").read_text().splitlines()]


async def test_a_plugin_runs_again_only_when_its_token_expires_or_is_refused(load, tmp_path, monkeypatch):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    held = load(plugin(tmp_path, {"expirationTimestamp": expiry.isoformat()}))
    first = await held.current()
    second = await held.current(refused=first)
    assert second.authorization != first.authorization
    assert await held.current(refused=second) is second, "at most once a second"
    monkeypatch.setattr(credentials, "_MIN_RELOAD_SECONDS", 0)
    third = await held.current(refused=second)

    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    while (again := await held.current()) is third:  # until the files have been read again
        await asyncio.sleep(0)
    assert again == third and len(runs(tmp_path)) == 3

    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 60)
    monkeypatch.setattr(time, "time", lambda: expiry.timestamp() + 1)
    assert (await held.current()).authorization != third.authorization


async def test_a_plugin_gets_the_terminal_unless_the_manifests_came_from_it(load, tmp_path, monkeypatch):
    keyboard, terminal = pty.openpty()
    monkeypatch.setattr(sys, "stdin", os.fdopen(terminal))
    for mode in ("Always", "IfAvailable", "Never"):
        await load(plugin(tmp_path, interactiveMode=mode)).current()
    os.write(keyboard, b"kind: Typed\n\x04")
    files.read(options.Paths(["-"]))
    os.close(keyboard)
    await load(plugin(tmp_path)).current()
    assert [each["interactive"] for each in runs(tmp_path)] == [True, True, False, False]
    with pytest.raises(ConfigError, match="Always, but standard input is taken"):
        await load(plugin(tmp_path, interactiveMode="Always")).current()


async def test_a_token_file_comes_before_a_token_and_both_before_a_plugin(load, tmp_path):
    held = load({"token": "written", "tokenFile": "token"} | plugin(tmp_path))
    assert (login := await held.current()).authorization == "Bearer written"
    (tmp_path / "token").write_text("filed\n")
    assert (await held.current(refused=login)).authorization == "Bearer filed"
    assert not (tmp_path / "runs").exists() and "written" not in repr(login)


async def test_a_kubeconfig_from_a_pipe_still_renews_its_token(load, tmp_path):
    load(plugin(tmp_path))
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as pipe:
        pipe.write((tmp_path / "config").read_text())
        pipe.close()
        held = credentials.Credentials(f"/dev/fd/{reader}")
        first = await held.current()
        assert (await held.current(refused=first)).authorization != first.authorization


def test_the_pod_s_account_stands_in_for_an_empty_variable_but_not_for_the_flag(tmp_path, monkeypatch):
    for name, text in {"token": "t", "namespace": "shop\n", "empty": ""}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kubeconfig, "_POD_TOKEN", str(tmp_path / "token"))
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "empty"))
    chosen = kubeconfig.choose(None, None)
    assert (chosen.cluster.text("server"), chosen.namespace) == ("https://[::1]:1", "shop")
    with pytest.raises(ConfigError, match="has no current context"):
        kubeconfig.choose(str(tmp_path / "empty"), None)


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"token": "hunter2", "as-groups": ["a"]}, {}, "but no `as`"),
        ({"as": "a", "as-groups": "admins"}, {}, "must be a list"),
        ({"token": "hunter2\nx"}, {}, "control character"),
        ({"token": "hunter2", "username": "me"}, {}, "both a token and a username"),
        ({"tokenFile": "absent"}, {}, "cannot read tokenFile of u"),
        ({"client-certificate-data": "eA=="}, {}, "has no client-key"),
        ({"client-certificate-data": "eA==", "client-key-data": "eA=="}, {}, "cannot use the client"),
        ({"client-certificate-data": "hunter2"}, {}, "is not base64"),
        ({"auth-provider": {"name": "gcp"}}, {}, "use its exec plugin"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2"}}}, {}, "not a JWT"),
        ({}, {"certificate-authority-data": "eA=="}, "not a PEM certificate"),
        ({}, {"certificate-authority-data": "eA==", "insecure-skip-tls-verify": True}, "cannot have both"),
        ({}, {"tls-server-name": "a..b"}, "not a host name"),
        ({}, {"server": "https://a..b"}, "not an http or https URL"),
        ({}, {"server": "https://host:port"}, "not an http or https URL"),
    ],
)
async def test_a_bad_entry_is_named_and_its_secret_is_not(load, user, cluster, words):
    with pytest.raises(ConfigError, match=words) as refused:
        await load(user, **cluster).current()
    assert "hunter2" not in str(refused.value)


def test_on_windows_the_key_is_in_a_file_only_under_a_password(tmp_path):
    certificates.issue(tmp_path / "ca", tmp_path / "certificate", tmp_path / "key")
    loaded = {}

    class Spy(ssl.SSLContext):
        def load_cert_chain(self, path, password):
            super().load_cert_chain(path, password=password)
            with open(path) as file:
                loaded[path] = file.read()

    pair = ((tmp_path / name).read_bytes() for name in ("certificate", "key"))
    tls.load_from_encrypted_file(Spy(ssl.PROTOCOL_TLS_CLIENT), *pair)
    [(path, text)] = loaded.items()
    assert text.count("PRIVATE KEY") == text.count("ENCRYPTED PRIVATE KEY") == 2 and not os.path.exists(path)


@pytest.mark.looptime
async def test_kopf_is_told_to_list_again_after_any_error_event():
    class Content:
        async def iter_any(self):
            yield b'{"type": "ADDED", "object": {"metadata": {}, "type": "ERROR"}}\n'
            yield b'{"type": "ERROR", "object": {"code": 500}}\n'

    added, error = [json.loads(each) async for each in session._ShallowEvents(Content()).iter_chunked(1)]
    assert added["type"] == "ADDED" and error["object"]["code"] == 410
