"""The quantity and semver functions, against the CEL of the real API server."""

import itertools
import uuid

from applygate.checks.cel import execution
from applygate.sandbox import api
from tests.support import manifests as m
from tests.support.space import Space

QUANTITIES = ["0", "-0", "1", "+1", "1.", ".5", "-1.5", "1000m", "1e3", "1E3", "1E", "1k", "1Ki", "1.5Gi"]
QUANTITIES += ["0.1n", "1n", "12e-1", "100u", "8Ei", "9Ei"]
NO_QUANTITIES = ["", "1K", "1ki", "1,3G", "1 G", "Three", "1e", "1.1.M", "1e1.5", "1mi", "--1"]
VERSIONS = ["1.0.0", "1.0.0+b", "1.9.0", "1.10.0", "1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0-a.b"]
VERSIONS += ["1.0.0-0a", "2.3.4-x-y+1"]
LOOSE_VERSIONS = ["", "v", "v1", "1.2", "01.02.03", "00.0", "1.0-a", "1.0.0-01", "1.0.00-a", "1.0.0+"]
LOOSE_VERSIONS += ["1.0.0.0", "1..2", "vv1", "1.0.-a"]


def expressions():
    for text in QUANTITIES + NO_QUANTITIES:
        yield f"isQuantity('{text}')"
    for text in QUANTITIES:
        yield f"sign(quantity('{text}')) == 1"
        yield f"quantity('{text}').asApproximateFloat() > 1.1"
        yield f"quantity('{text}').add(2).sub(quantity('500m')).sub(1).add(quantity('1')) == quantity('2.5')"
    for text in ("50k", "1Gi", "1500m", "99999999999999999999G"):
        yield f"quantity('{text}').isInteger() && quantity('{text}').asInteger() > 50000"
    for text in VERSIONS + LOOSE_VERSIONS:
        yield f"isSemver('{text}')"
        yield f"isSemver('{text}', true)"
    yield "semver('v02.3', true).major() == 2 && semver('2.3.4').minor() == 3 && semver('2.3.4').patch() == 4"
    for function, texts in (("quantity", QUANTITIES), ("semver", VERSIONS)):
        for left, right in itertools.pairwise(f"{function}('{text}')" for text in texts):
            yield f"{left} == {right}"
            yield f"{left}.isLessThan({right})"
            yield f"{left}.isGreaterThan({right})"
            yield f"{left}.compareTo({right}) == -1"


def test_each_result_is_the_api_server_s(plane):
    sources = list(expressions())
    rules = [{"rule": source, "message": f"<{at}>"} for at, source in enumerate(sources)]
    space = Space(plane)
    space.apply(m.crd(space.group, schema={"type": "object", "x-kubernetes-validations": rules}))
    refusal = ""
    try:
        space.apply(m.obj(f"{space.group}/v1", "Widget", uuid.uuid4().hex))
    except api.StatusError as error:
        refusal = str(error)
    theirs = {source: f"<{at}>" not in refusal for at, source in enumerate(sources)}
    assert [source for source in sources if execution.run(source, {}, False) != theirs[source]] == []
