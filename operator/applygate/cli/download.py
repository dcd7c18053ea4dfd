"""Downloads the manifests of `-f URL`, with nothing from the kubeconfig."""

import base64
import concurrent.futures
import http.client
import threading
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import unquote, urlsplit

from applygate.render import limits
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

SECONDS = 60.0
_PAUSES = (0.5, 1.0)  # between the tries


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Follows a redirect only to HTTPS, or from HTTP to HTTP."""

    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        fp.close()  # or urllib would read the redirect's body, however long
        if (scheme := urlsplit(newurl).scheme) not in ("https", req.type):
            raise RenderError(f"it redirects from {req.type} to {scheme}")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def fetch(url: str) -> Source:
    """Download a file within the limits on size and time. Raises RenderError.

    The source's name lacks the URL's password and query, which may be secret.
    """
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    login, _, host = host.rpartition("@")
    address = f"{scheme}://{host}{slash}{path}"
    name = address.partition("?")[0]
    result = concurrent.futures.Future[bytes]()

    def work() -> None:
        try:
            result.set_result(_get_with_retries(address, login))
        except Exception as error:
            result.set_exception(error)

    # A socket's timeout starts again at each byte, so only a thread can limit the whole download.
    threading.Thread(target=work, daemon=True).start()
    try:
        return Source(name, result.result(SECONDS))
    except TimeoutError:
        why = f"it takes more than {SECONDS:g} s. Download it first, and name the file"
    except (ValueError, http.client.InvalidURL):  # the message would quote the query
        why = "it is not a valid URL"
    except urllib.error.HTTPError as error:
        why = f"the server answers {error.code} {error.reason}"
    except (RenderError, OSError, http.client.HTTPException) as error:
        why = str(getattr(error, "reason", error))
    raise RenderError(f"cannot download {name}: {why}")


def _get_with_retries(address: str, login: str) -> bytes:
    for pause in _PAUSES:
        try:
            return _get(address, login)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code < 500:
                raise
        except (OSError, http.client.IncompleteRead):
            pass
        time.sleep(pause)
    return _get(address, login)


def _get(address: str, login: str) -> bytes:
    request = urllib.request.Request(address, headers={"User-Agent": "applygate"})
    if login:
        pair = unquote(login if ":" in login else f"{login}:")
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(pair.encode()).decode())
    with urllib.request.build_opener(_Redirects).open(request, timeout=SECONDS) as reply:
        content: bytes = reply.read(limits.MAX_BYTES + 1)
        if len(content) > limits.MAX_BYTES:
            raise RenderError(f"it has more than {limits.MAX_BYTES >> 20} MiB")
        if reply.length:  # half of a YAML file often parses, and a set would prune the other half
            raise ConnectionError("the connection was closed before the end")
    if reply.status != 200 or not content.strip():
        raise RenderError(f"the server answers {reply.status}, with no whole file")
    return content
