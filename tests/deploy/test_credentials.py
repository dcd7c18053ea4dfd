"""Tokens that are replaced while the operator runs, and kubeconfigs with an exec plugin."""

import asyncio
import contextlib
import json
import subprocess
import uuid

import pytest

from applygate.kube.auth import credentials, exec_plugin
from applygate.kube.client import Client
from applygate.kube.errors import ConfigError
from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.space import Space
from tests.support.waiting import until

PLUGIN_API = "client.authentication.k8s.io/v1"
ANSWER = 'printf \'{"kind": "ExecCredential", "status": {"token": "%s"}}\' "$(cat "$1")"'


def kubeconfig(plane, path, user):
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"] = user
    path.write_text(json.dumps(config))
    return path


def with_plugin(plane, folder, script, **fields):
    """Write a kubeconfig with an exec plugin, which has a relative path and reads `folder/token`."""
    (folder / "plugin").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "plugin").chmod(0o700)
    plugin = {"apiVersion": PLUGIN_API, "command": "./plugin", "args": [str(folder / "token")]}
    return kubeconfig(plane, folder / "plugin.config", {"exec": plugin | fields})


def test_a_revoked_token_is_replaced_from_its_file_or_its_plugin(installed, tmp_path):
    anchor = Space(installed).apply(m.secret(uuid.uuid4().hex, {}, namespace=operators.NAMESPACE))
    bound = "--bound-object-kind=Secret", f"--bound-object-name={anchor['metadata']['name']}"
    token = tmp_path / "token"
    token.write_text(
        installed.kubectl("create", "token", operators.ACCOUNT, "-n", operators.NAMESPACE, *bound).stdout
    )
    configs = [
        kubeconfig(installed, tmp_path / "file.config", {"tokenFile": "token"}),
        with_plugin(installed, tmp_path, ANSWER),
    ]
    with contextlib.ExitStack() as stack:
        running = []
        for config in configs:
            key = uuid.uuid4().hex[:8]
            space = Space(installed, {"applygate.dev/shard": key})
            stack.callback(space.clear)
            flags = f"--shard={key}", "--watch-timeout=2"
            operator = stack.enter_context(operators.Operator(installed, *flags, kubeconfig=config))
            space.ready(space.set("app", m.config_map("c")))
            running.append((space, operator))

        token.write_text(installed.token_for(operators.NAMESPACE, operators.ACCOUNT))
        space.delete(anchor)
        for space, operator in running:
            # The server remembers a good token for 10 s.
            until(lambda operator=operator: 'code="401"' in operator.get("/metrics")[1])
            space.ready(space.set("app", m.config_map("c", {"mode": "later"})))
            assert operator.get("/readyz")[0] == 200


async def whoami(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return (await client.request("POST", path, body={})).body["status"]["userInfo"]["username"]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [("exit 3", "exited with 3"), ("exec sleep 60", "did not answer"), ("echo {}; exit", "neither a token")],
)
async def test_a_plugin_that_starts_to_fail_holds_nothing_up(
    plane, tmp_path, monkeypatch, caplog, trouble, words
):
    (tmp_path / "token").write_text(plane.token)
    config = with_plugin(plane, tmp_path, f'if [ ! -e "$1" ]; then {trouble}; fi\n{ANSWER}')
    client = Client(credentials.Credentials(str(config)))
    try:
        before = await whoami(client)
        (tmp_path / "token").unlink()
        monkeypatch.setattr(exec_plugin, "_SECONDS", 1)
        with monkeypatch.context() as patch:
            patch.setattr(credentials, "_MIN_RELOAD_SECONDS", 0)
            patch.setattr(client.credentials, "_renew_at", 0)  # as if the credential were about to expire
            await client.credentials.current()
        assert words not in caplog.text, "the request waited for the plugin"
        await asyncio.to_thread(until, lambda: words in caplog.text)
        assert await whoami(client) == before
    finally:
        await client.close()


async def test_a_plugin_is_told_its_cluster_and_its_environment(plane, tmp_path):
    (tmp_path / "token").write_text(plane.token)
    env = [{"name": "COPY", "value": str(tmp_path / "asked")}]
    script = f'printf %s "$KUBERNETES_EXEC_INFO" > "$COPY"\n{ANSWER}'
    config = with_plugin(plane, tmp_path, script, env=env, provideClusterInfo=True)
    await credentials.Credentials(str(config)).current()
    cluster = json.loads(plane.kubeconfig.read_text())["clusters"][0]["cluster"]
    assert json.loads((tmp_path / "asked").read_text()) == {
        "apiVersion": PLUGIN_API,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": cluster},
    }


async def test_a_certificate_from_a_plugin_is_loaded(plane, tmp_path):
    """The sandbox accepts no client certificates, so a key that does not fit shows that they are read."""

    def answering(key):
        status = {"clientCertificateData": plane.cert_file.read_text(), "clientKeyData": key.read_text()}
        (tmp_path / "token").write_text(json.dumps({"status": status}))
        return credentials.Credentials(str(with_plugin(plane, tmp_path, 'cat "$1"')))

    assert (await answering(plane.key_file).current()).authorization is None
    with pytest.raises(ConfigError, match=r"(?i)key.*mismatch|no certificate assigned"):
        await answering(plane.directory / "accounts.key").current()


async def test_a_missing_plugin_is_an_error_with_its_hint(plane, tmp_path):
    config = with_plugin(plane, tmp_path, "", command="./absent", installHint="Ask your admin")
    with pytest.raises(ConfigError, match=r"cannot run the plugin \./absent: .*Ask your admin"):
        await credentials.Credentials(str(config)).current()


async def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users: [{user: {token: !hunter2 x}}]")
    with pytest.raises(ConfigError, match=r"credentials: the kubeconfig is not valid YAML$"):
        await credentials.Credentials(str(tmp_path / "config")).current()


def contexts(path, current, **servers):
    config = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": server}} for name, server in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in servers],
        "users": [{"name": name, "user": {"token": f"for-{server}"}} for name, server in servers.items()],
    }
    path.write_text(json.dumps(config))
    return str(path)


async def test_the_first_kubeconfig_chooses_the_context_as_in_kubectl(plane, tmp_path):
    first = contexts(tmp_path / "first", "a", a="https://127.0.0.1:1")
    second = contexts(tmp_path / "second", "b", b="https://127.0.0.1:2")
    login = await credentials.Credentials(f"{first}:{second}").current()
    view = "config", "view", "--minify", "-o=jsonpath={.clusters[0].cluster.server}"
    kubectl = subprocess.check_output([plane.bin / "kubectl", *view], env={"KUBECONFIG": f"{first}:{second}"})
    assert login.server == kubectl.decode()


@pytest.mark.parametrize("change", ["use-context", "set-cluster"])
async def test_a_running_operator_stays_with_its_cluster(tmp_path, monkeypatch, change):
    monkeypatch.setattr(credentials, "_MIN_RELOAD_SECONDS", 0)
    here, there = "https://127.0.0.1:1", "https://127.0.0.1:2"
    held = credentials.Credentials(contexts(tmp_path / "config", "a", a=here, b=there))
    login = await held.current()
    if change == "use-context":
        contexts(tmp_path / "config", "b", a=here, b=there)
    else:
        contexts(tmp_path / "config", "a", a=there)
    after = await held.current(refused=login)
    assert after == login
    assert (after is login) == (change == "set-cluster"), "only another server stops it being read again"
