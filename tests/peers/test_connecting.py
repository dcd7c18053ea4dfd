"""The same kubeconfig for us and for the real kubectl: both reach the server, as the same identity."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import tempfile
import time
import uuid
from urllib.parse import parse_qs

import pytest
import yaml

from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError, ConfigError
from applygate.kube.stream import Scope
from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support import relays
from tests.support.space import Space
from tests.support.waiting import until

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
both_transports = pytest.mark.parametrize("light", [False, True], ids=["pooled", "light"])


@pytest.fixture(autouse=True)
def no_proxy_from_outside(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def config(plane, tmp_path):
    """Writes a kubeconfig with more fields for its cluster, and another user. A field of None is dropped."""

    def write(cluster=(), user=None):
        whole = json.loads(plane.kubeconfig.read_text())
        fields = whole["clusters"][0]["cluster"] | dict(cluster)
        whole["clusters"][0]["cluster"] = {key: value for key, value in fields.items() if value is not None}
        whole["users"][0]["user"] = user or whole["users"][0]["user"]
        (tmp_path / "config").write_text(yaml.safe_dump(whole))
        return tmp_path / "config"

    return write


@pytest.fixture
def tls(plane):
    return relays.server_tls(plane.cert_file, plane.key_file)


def by_kubectl(plane, paths):
    proxies = {name: value for name, value in os.environ.items() if name.endswith("_PROXY")}
    command = [plane.bin / "kubectl", "create", "--raw", REVIEW, "-f", "-"]
    body = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
    env = {"KUBECONFIG": str(paths), "HOME": str(plane.directory)} | proxies
    return json.loads(subprocess.check_output(command, input=body.encode(), env=env))["status"]["userInfo"]


async def by_us(paths, light=False, user=None):
    async with clusters.connect(str(paths), light=light) as cluster:
        return (await cluster.client.request("POST", REVIEW, body={}, user=user)).body["status"]["userInfo"]


def review(identity):
    return 200, {"status": {"userInfo": identity}}


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_a_proxy_url_with_a_password(plane, config, scheme):
    hidden = {"server": "https://localhost:1", "tls-server-name": "127.0.0.1"}
    with relays.proxy(plane, scheme, "me:p@ss") as (port, asked):
        path = config(hidden | {"proxy-url": f"{scheme}://me:p%40ss@127.0.0.1:{port}"})
        assert await by_us(path, light=True) == by_kubectl(plane, path)
        assert asked == ["localhost", "localhost"]
        with pytest.raises(ApiError, match=f"the proxy 127.0.0.1:{port}") as refused:
            await by_us(config(hidden | {"proxy-url": f"{scheme}://me:hunter2@127.0.0.1:{port}"}))
        assert "hunter2" not in str(refused.value)


async def test_the_environment_s_proxy(plane, config, monkeypatch):
    with relays.proxy(plane, "http", "me:word") as (port, asked):
        monkeypatch.setenv("HTTPS_PROXY", f"me:word@127.0.0.1:{port}")
        assert await by_us(plane.kubeconfig) == by_kubectl(plane, plane.kubeconfig) and not asked
        # In capitals it is a name of loopback that is not exempt.
        path = config({"server": plane.server.replace("127.0.0.1", "LOCALHOST")})
        assert await by_us(path) == by_kubectl(plane, path) and len(asked) == 2
        monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, localhost")
        assert await by_us(path) == by_kubectl(plane, path) and len(asked) == 2


@both_transports
async def test_the_name_in_the_certificate_is_checked_unless_that_is_turned_off(plane, config, light):
    with pytest.raises(ApiError, match="certificate verify failed"):
        await by_us(config({"tls-server-name": "other"}), light)
    with pytest.raises(ApiError, match="certificate verify failed"):
        await by_us(config({"certificate-authority-data": None}), light)
    path = config({"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    assert await by_us(path, light) == by_kubectl(plane, path)


@both_transports
async def test_as_with_groups_a_uid_and_extras(plane, config, light):
    extra = {"example.com/why not": ["one", "two"]}
    user = {"token": plane.token, "as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    found = await by_us(config(user=user), light)
    assert found == by_kubectl(plane, config(user=user))
    assert (found["username"], found["uid"], found["extra"]) == ("ann", "7", extra)


async def test_another_account_is_taken_on_only_if_as_may(plane, config):
    account = "system:serviceaccount:shop:deployer"
    with pytest.raises(ApiError, match=r'"ann", whom the kubeconfig acts as, cannot impersonate') as refused:
        await by_us(config(user={"token": plane.token, "as": "ann"}), user=account)
    assert refused.value.code == 403
    strong = config(user={"token": plane.token, "as": "ann", "as-groups": ["system:masters"]})
    found = await by_us(strong, user=account)
    assert found["username"] == account and "system:masters" not in found["groups"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_merged_files_with_relative_paths(plane, tmp_path, encoding):
    def file(folder, **content):
        (tmp_path / folder).mkdir()
        text = yaml.safe_dump(content) if content else ""
        (tmp_path / folder / "config").write_text(text, encoding, newline="\r\n")
        return str(tmp_path / folder / "config")

    paths = [
        str(tmp_path / "missing"),
        file("empty"),
        file("a", users=[{"name": "u", "user": {"tokenFile": "token"}}], clusters=None),
        file(
            "b",
            users=[{"name": "u", "user": {"token": "wrong", "as": "nobody"}}],
            clusters=[{"name": "c", "cluster": {"server": plane.server, "certificate-authority": "ca"}}],
            contexts=[{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            **{"current-context": "x"},
        ),
    ]
    (tmp_path / "a/token").write_text(plane.token + "\r\n")
    (tmp_path / "b/ca").write_text(plane.ca_file.read_text(), newline="\r\n")
    assert await by_us(":".join(paths)) == by_kubectl(plane, ":".join(paths))


@both_transports
async def test_a_path_prefix_a_password_and_retry_after(config, tls, light):
    seen = []

    def answer(request):
        seen.append((request.path, request.headers["Authorization"]))
        return review({}) if len(seen) == 3 else (503, {}, *[("Retry-After", "0")] * (len(seen) < 3))

    with relays.front(answer, tls) as url:
        path = config({"server": f"{url}/k8s/one/"}, {"username": "me", "password": "word"})
        assert await by_us(path, light) == {}
        with pytest.raises(ApiError, match="HTTP 503"):
            await by_us(path, light)
    assert seen == [(f"/k8s/one{REVIEW}", "Basic bWU6d29yZA==")] * 4


async def test_no_token_goes_over_plain_http(plane, config):
    with relays.front(lambda request: review({"sent": request.headers["Authorization"]})) as url:
        path = config({"server": url})
        assert await by_us(path) == by_kubectl(plane, path) == {"sent": None}


async def test_an_intermediate_ca_and_a_client_key_that_is_never_in_a_file(
    plane, config, tmp_path, monkeypatch
):
    signer = []
    for name in ("root", "middle", "leaf"):
        extension = "subjectAltName=IP:127.0.0.1" if name == "leaf" else "basicConstraints=critical,CA:TRUE"
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", *signer]
        subprocess.run(
            [*command.split(), "-addext", extension, *files], cwd=tmp_path, check=True, capture_output=True
        )
        signer = ["-CA", f"{name}.crt", "-CAkey", f"{name}.key"]
    tls = relays.server_tls(tmp_path / "leaf.crt", tmp_path / "leaf.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(tmp_path / "root.crt")
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    with relays.front(lambda request: review(request.connection.getpeercert()["subject"]), tls) as url:
        user = {"client-certificate": "middle.crt", "client-key-data": encoded(tmp_path / "middle.key")}
        path = config({"server": url, "certificate-authority-data": encoded(tmp_path / "middle.crt")}, user)
        assert await by_us(path) == by_kubectl(plane, path) == [[["commonName", "middle"]]]


def jwt(seconds):
    claims = json.dumps({"exp": int(time.time()) + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.x"


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
async def test_a_renewed_oidc_login_is_saved_for_kubectl(plane, config, tls, tmp_path, dump):
    issued = ["first"]

    def issuer(request):
        if request.command == "GET":
            return 200, {"token_endpoint": f"{url}/token"}
        form = parse_qs(request.body.decode())
        if form.get("client_id") != ["c"] or form["refresh_token"] != issued[-1:]:
            return 400, {"error": "invalid_grant"}
        issued.append(uuid.uuid4().hex)
        return 200, {"id_token": jwt(3600), "refresh_token": issued[-1]}

    with (
        relays.front(issuer) as url,
        relays.front(lambda request: review(request.headers["Authorization"]), tls) as server,
    ):
        settings = {"idp-issuer-url": url, "client-id": "c", "id-token": jwt(-9), "refresh-token": "first"}
        users = {
            "users": [{"name": "sandbox", "user": {"auth-provider": {"name": "oidc", "config": settings}}}]
        }
        (real := tmp_path / "real").write_text(dump(users))
        real.chmod(0o640)
        (tmp_path / "link").symlink_to(real)
        other = config({"server": server})
        paths, before = f"{tmp_path / 'link'}:{other}", other.read_text()

        first, second = await asyncio.gather(by_us(paths), by_us(paths))
        assert first == second == by_kubectl(plane, paths) and len(issued) == 2
        assert issued[-1] in real.read_text() and real.stat().st_mode & 0o777 == 0o640
        assert (tmp_path / "link").is_symlink() and other.read_text() == before

        real.write_text(dump(users))
        with pytest.raises(ConfigError, match=r"did not renew the login \(invalid_grant\)"):
            await by_us(paths)
    assert {each.name for each in tmp_path.iterdir()} == {"real", "link", "config"}


@both_transports
async def test_a_list_with_no_version_is_watched_and_not_in_a_tight_loop(config, tls, light):
    asked, heard = [], []

    def answer(request):
        asked.append((time.monotonic(), request.path))
        thing = {"metadata": {"name": "a"}}
        return 200, {"type": "MODIFIED", "object": thing} if "watch=" in request.path else {"items": [thing]}

    with relays.front(answer, tls) as url:
        async with clusters.connect(str(config({"server": url})), light=light) as cluster:
            scope = Scope(resources.Resource("example.com", "v1", "Thing", "things", False))
            subscription = cluster.watches.subscribe(scope, "a", lambda type_, _: heard.append(type_))
            subscription.start()
            await asyncio.to_thread(until, lambda: len(heard) >= 8)
            assert subscription.has_begun
    assert heard[:8] == ["SYNC", "MODIFIED"] * 4
    assert not any("resourceVersion" in path for _, path in asked)
    assert asked[6][0] - asked[0][0] > 0.3


def test_the_operator_watches_through_socks_as_whom_its_kubeconfig_says(installed, config):
    key = uuid.uuid4().hex[:8]
    space = Space(installed, {"applygate.dev/shard": key})
    account = f"system:serviceaccount:{operators.NAMESPACE}:{operators.ACCOUNT}"
    with relays.proxy(installed, "socks5", "me:word") as (port, _):
        cluster = {"server": "https://localhost:1", "proxy-url": f"socks5://me:word@127.0.0.1:{port}"}
        path = config(cluster, {"token": installed.token, "as": account})
        with operators.Operator(installed, f"--shard={key}", kubeconfig=path):
            space.ready(space.set("app", m.config_map("c")))
            space.clear()
