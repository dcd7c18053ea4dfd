import base64
import gzip
import json

import pytest

from applygate.claims import inventory_secret
from applygate.model import inventory, names

KEY = names.CommandKey("shop", "web")
LINE = "1 v1 ConfigMap shop a Applied c=Zm9vYmFy f=YmFyZm9v"


def holding(content):
    return inventory_secret.empty(KEY) | {"data": {"inventory.gz": base64.b64encode(content).decode()}}


def packed(value):
    return gzip.compress(json.dumps(value).encode())


def test_the_stored_form_is_the_documented_one():
    secret = inventory_secret.empty(KEY) | {"data": inventory_secret.encode({"inventory": [LINE]})}
    assert (secret["metadata"]["name"], secret["type"]) == ("applygate-set-web", "applygate.dev/inventory")
    content = json.loads(gzip.decompress(base64.b64decode(secret["data"]["inventory.gz"])))
    assert content == {"format": 1, "inventory": [LINE]}
    assert [entry.id.name for entry in inventory_secret.decode(secret).stored.entries] == ["a"]
    assert names.owner_value(KEY) == "97375646b1deb3d2d5c406cd15750035"


@pytest.mark.parametrize(
    "content",
    [
        b"not gzip",
        packed([]),
        packed({"inventory": []}),
        packed({"format": 2}),
        packed({"format": 1, "inventory": [7]}),
        packed({"format": 1, "inventory": ["2 " + LINE]}),
        packed({"format": 1, "objects": [{}]}),
        packed({"format": 1, "padding": " " * (5 << 20)}),
    ],
    ids=range(8),
)
def test_whatever_else_is_there_is_unreadable(content):
    with pytest.raises(inventory.Unreadable, match="Secret shop/applygate-set-web"):
        inventory_secret.decode(holding(content))
