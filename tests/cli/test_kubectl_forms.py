"""kubectl's flags and ways to name files, and what is said of the flags that we lack."""

import contextlib
import http.server
import json
import re
import subprocess
import threading

import pytest

from applygate.cli import download, files, options
from applygate.kube.auth import kuberc
from applygate.kube.errors import ConfigError
from applygate.render import limits, reading
from applygate.render.errors import RenderError
from tests.cli.support import cli
from tests.support import manifests as m

ONE = m.text(m.config_map("one")).encode()


@contextlib.contextmanager
def serving():
    """A server on loopback. Yields its host and port, and the headers of each request by path."""
    seen = {}
    over = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            is_first = path not in seen
            seen[path] = self.headers
            codes = {"/moved": 302, "/ftp": 302, "/missing": 404, "/flaky": 503 if is_first else 200}
            content = b"" if path == "/empty" else ONE
            self.send_response(codes.get(path, 200))
            self.send_header("Location", f"ftp://{self.headers['Host']}/x" if path == "/ftp" else "/one")
            self.send_header("Content-Length", str(len(content) + 1000 * (path in ("/cut", "/slow"))))
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(content)
                while path == "/slow" and not over.wait(0.05):
                    self.wfile.write(b" ")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            over.set()
            server.shutdown()


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "_PAUSES", (0,))
    with serving() as served:
        yield served


def names_in(seed=None, **flags):
    sources = files.read(options.Paths(**flags), seed).sources
    return [each.body["metadata"]["name"] for each in reading.read([], sources)]


def test_a_download_is_retried_and_its_password_does_not_follow_a_redirect(web):
    host, seen = web
    assert names_in(filenames=[f"http://me:pw@{host}/moved", f"http://{host}/flaky"]) == ["one", "one"]
    assert seen["/moved"]["Authorization"] == "Basic bWU6cHc="
    assert "Authorization" not in seen["/one"] and "Authorization" not in seen["/flaky"]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("missing", "404"),
        ("cut", "before the end"),
        ("empty", "no whole file"),
        ("ftp", "to ftp"),
        ("slow", "than 1 s"),
    ],
)
def test_a_bad_download_is_an_error_that_hides_the_password_and_query(web, monkeypatch, path, words):
    monkeypatch.setattr(download, "SECONDS", 1)
    with pytest.raises(RenderError, match=words) as caught:
        download.fetch(f"http://me:hush@{web[0]}/{path}?token=hush")
    assert "hush" not in str(caught.value)


def test_a_download_has_a_limit_on_size(web, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", len(ONE) - 1)
    with pytest.raises(RenderError, match="has more than"):
        download.fetch(f"http://{web[0]}/one")


def test_lists_patterns_and_selectors(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text(m.text(m.config_map(name, labels={"is": name})))
    assert names_in(filenames=[f"{tmp_path}/b.yaml,{tmp_path}/a.yaml"]) == ["b", "a"]
    assert names_in(filenames=[f"{tmp_path}/*.yaml"], selector="is notin (a)") == ["b"]


def test_a_generated_name_is_new_for_each_seed_and_each_copy(tmp_path):
    job = m.job("x") | {"metadata": {"generateName": "r" * 70}}
    (tmp_path / "jobs.yaml").write_text(m.text(job, job))
    first, again, second = (names_in(seed, filenames=[str(tmp_path)]) for seed in "112")
    assert first == again and len({*first, *second}) == 4 and {len(each) for each in first} == {63}


def test_pack_takes_a_kpt_package_and_an_exact_repeat():
    inventory = m.obj(
        "kpt.dev/v1alpha1", "ResourceGroup", "i", labels={"cli-utils.sigs.k8s.io/inventory-id": "1"}
    )
    packed = cli("pack", "app", "-f", "-", input=m.text(m.config_map("a"), inventory, m.config_map("a")))
    rendered = cli("render", "--offline=true", "-o=json", "-f=-", input=packed.out)
    assert [each["metadata"]["name"] for each in json.loads(rendered.out)["items"]] == ["a"]
    differing = cli("pack", "app", "-f", "-", input=m.text(m.config_map("a"), m.config_map("a", {"x": "y"})))
    assert differing.code == 2 and "twice" in differing.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("apply -f x --prune", "needs --set"),
        ("diff -f x --prune=true", "needs --set"),
        ("apply -f x --set s -l a=b", "would prune"),
        ("pack s -f x -l a=b", "would prune"),
        ("apply -f x --force-conflicts", "needs --server-side"),
        ("apply -f x --set s --validate=false", "unknown fields"),
        ("apply -f x --force", "on-immutable"),
        ("apply -f x --wait=perhaps", "neither true nor false"),
        ("apply -f x -k y", "-k takes one folder"),
        ("apply -f x --overwrite --force=false --prune=false", "x: No such file"),
        ("delete pod web", "kubectl delete"),
        ("delete -f=", "empty path"),
        ("delete -f x -l=", "is empty"),
        ("delete -f x --orphan", "needs --set"),
        ("delete -f x --set s", "cannot be used with files"),
        ("delete --set s --dry-run", "--dry-run"),
        ("delete --set s --cascade=false", "--orphan"),
    ],
)
def test_no_flag_is_accepted_and_ignored(line, words):
    done = cli(*line.split())
    assert done.code == 2 and words in done.err


@pytest.mark.parametrize("command", ["apply", "delete", "diff", "wait"])
def test_every_flag_of_kubectl_is_ours_or_has_advice(plane, command):
    kubectl = plane.bin / "kubectl"
    pages = (subprocess.check_output([kubectl, *each], text=True) for each in ([command, "-h"], ["options"]))
    flags = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)=", "".join(pages))
    assert len(flags) > 30
    assert [each for each in flags if "No such option" in cli(command, f"{each}=1", "--help").err] == []


@pytest.mark.parametrize(
    ("policy", "allowlist", "refusal"),
    [
        (None, None, None),
        ("DenyAll", None, "may not run"),
        ("Allowlist", [{"command": "sh"}], None),
        ("Allowlist", [{"name": "sh"}], None),
        ("Allowlist", [{"command": "/elsewhere/sh"}, {}], "may not run"),
        ("Denyall", None, "is not AllowAll"),
        (None, [{"command": "ls"}], "need each other"),
    ],
)
def test_kuberc_says_which_plugins_may_run(tmp_path, monkeypatch, policy, allowlist, refusal):
    written = {"kind": "Preference", "credentialPluginPolicy": policy, "credentialPluginAllowlist": allowlist}
    (tmp_path / "kuberc").write_text(json.dumps(written))
    monkeypatch.setenv("KUBERC", str(tmp_path / "kuberc"))
    with pytest.raises(ConfigError, match=refusal) if refusal else contextlib.nullcontext():
        kuberc.check_plugin("sh")
