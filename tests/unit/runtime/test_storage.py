"""Which namespace the operator stores in."""

import ssl

import pytest

from applygate.kube.auth.credentials import Login
from applygate.runtime import storage


@pytest.mark.parametrize(
    ("flag", "namespace", "in_pod", "chosen"),
    [
        (None, "default", False, "applygate-system"),
        (None, "ops", False, "ops"),
        (None, "default", True, "default"),
        ("default", "ops", False, "default"),
        ("vault", "ops", True, "vault"),
    ],
)
def test_default_is_used_only_where_the_flag_or_the_pod_names_it(flag, namespace, in_pod, chosen):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    login = Login("https://127.0.0.1:1", tls, None, None, None, namespace, in_pod=in_pod)
    assert storage.choose_namespace(flag, login) == chosen
