import base64
import json
import random

import pytest
import typer
from hypothesis import given
from typer.testing import CliRunner

from applygate.cli import exits, parsing
from applygate.cli import pack as command
from applygate.render import packing, parts, reading, writing
from applygate.render.errors import RenderError, TooLarge
from applygate.render.manifests import Source
from tests.unit.render.support import WIDGET, read, trees, typed, widget

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: hunter2}\n"


def pack(text, name="shop", server_side=False, **metadata):
    manifests = reading.read([], [Source("input", text)])
    return read(writing.to_yaml(packing.pack({"name": name, **metadata}, {}, manifests, server_side)))


def unpack(packed):
    *holders, manifest_set = packed
    spec = manifest_set["spec"]
    sources = [Source("inline", spec.get("manifestsYaml", ""))]
    for holder, reference in zip(holders, spec.get("manifestsFrom", []), strict=True):
        stored = base64.b64decode(holder.get("data", holder.get("binaryData"))[reference["key"]])
        assert (holder["kind"], holder["metadata"]["name"]) == (reference["kind"], reference["name"])
        assert parts.source_digest([stored]) == reference["digest"]
        sources.append(Source(reference["name"], stored))
    return [manifest.body for manifest in reading.read([], sources)]


def noise(count, size):
    generator = random.Random(0)
    return "\n".join(json.dumps(widget(generator.randbytes(size).hex(), f"w{n}")) for n in range(count))


def run(*args, input=None):
    app = typer.Typer()
    app.command()(exits.guarded(parsing.with_groups(command.pack)))
    return CliRunner().invoke(app, [str(arg) for arg in args], input=input, catch_exceptions=False)


@given(trees)
def test_what_is_packed_is_what_was_written(spec):
    assert typed(unpack(pack(json.dumps(widget(spec))))) == typed([widget(spec)])


def test_secrets_go_into_a_secret_alone():
    nested = json.dumps(widget({"manifests": read(SECRET)}, "outer"))
    holder, manifest_set = packed = pack(f"{WIDGET}---\n{SECRET}---\n{nested}")
    assert holder["kind"] == "Secret"
    assert read(manifest_set["spec"]["manifestsYaml"]) == read(WIDGET)
    assert unpack(packed) == read(WIDGET) + read(SECRET) + read(nested)


def test_client_side_apply_takes_the_parts_of_a_large_bundle(plane):
    text = noise(400, 1000) + "\n---\n" + SECRET
    packed = pack(text, name="long." * 50 + "x", namespace="default")
    assert [body["kind"] for body in packed] == ["ConfigMap"] * 3 + ["Secret", "ManifestSet"]
    assert unpack(packed) == read(text)
    assert packed == pack(text, name="long." * 50 + "x", namespace="default")
    applied = plane.kubectl("apply", "--dry-run=server", "-f", "-", input=writing.to_yaml(packed[:-1]))
    assert applied.stdout.count("created") == 4


def test_parts_are_numbered_and_their_mark_follows_only_the_content_of_their_kind():
    def marks(text):
        return {each["metadata"]["name"]: each["metadata"]["annotations"] for each in pack(text)[:-1]}

    before, after = (marks(f"{noise(2, size)}\n---\n{SECRET}") for size in (100_000, 100_001))
    assert list(before) == list(after) == ["shop-pack-1", "shop-pack-2", "shop-pack-secrets-1"]
    assert [before[name] == after[name] for name in before] == [False, False, True]


def test_an_object_larger_than_a_part():
    with pytest.raises(TooLarge, match=r"Widget w0 alone .* --server-side"):
        pack(noise(1, 300_000))
    assert unpack(pack(noise(1, 300_000), server_side=True)) == read(noise(1, 300_000))
    with pytest.raises(TooLarge, match="make the object smaller"):
        pack(noise(1, 1_100_000), server_side=True)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("# nothing", "shop", "no objects"),
        (WIDGET, "Shop", "not a Kubernetes name"),
        (SECRET.replace("name: s", "name: shop-pack-secrets-1"), "shop", "would overwrite"),
    ],
)
def test_mistakes_are_refused(text, name, message):
    with pytest.raises(RenderError, match=message):
        pack(text, name)


def test_the_command_reads_files_folders_and_standard_input(tmp_path):
    (tmp_path / "sub").mkdir()
    for file in ("b.yml", "a.json", "sub/c.yaml", "notes.txt"):
        (tmp_path / file).write_text(json.dumps(widget(None, file.replace("/", "-"))))
    refused = run("shop", "-f", tmp_path)
    assert (refused.exit_code, refused.stdout) == (2, "") and "Add -R" in refused.stderr
    flags = ["--no-recursive", "-n", "ns", "--service-account", "deployer", "--revision", "1e3"]
    result = run("shop", "-f", tmp_path, tmp_path / "notes.txt", "-", *flags, input=WIDGET)
    (manifest_set,) = packed = read(result.stdout)
    assert [body["metadata"]["name"] for body in unpack(packed)] == ["a.json", "b.yml", "notes.txt", "w"]
    assert manifest_set["metadata"] == {"name": "shop", "namespace": "ns"}
    assert (manifest_set["spec"]["serviceAccountName"], manifest_set["spec"]["revision"]) == (
        "deployer",
        "1e3",
    )
    assert "sub-c.yaml" in run("shop", "-R", "-f", tmp_path).stdout


def test_the_command_refuses_the_same_object_twice():
    result = run("shop", "-f", "-", input=f"{WIDGET}---\n{WIDGET}other: 1\n")
    assert result.exit_code == 2 and "twice" in result.stderr


def test_the_command_refuses_missing_input(tmp_path):
    for path, message in ((tmp_path, "no YAML or JSON"), (tmp_path / "x", "No such file"), ("-", "is empty")):
        result = run("shop", "-f", path)
        assert result.exit_code == 2 and message in result.stderr
