"""Build the TLS context for a server, without ever putting a usable private key on disk."""

import contextlib
import errno
import os
import ssl
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from applygate.kube.errors import ConfigError


class Settings(NamedTuple):
    """The CA to trust, and the client's certificate and key, in PEM."""

    authority: bytes = b""  # empty for the system's own authorities
    insecure: bool = False  # accept any server
    certificate: bytes = b""
    key: bytes = b""


def context(settings: Settings) -> ssl.SSLContext:
    """Make a context that accepts the servers that kubectl accepts. Raises ConfigError for bad PEM."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A cluster's CA may be an intermediate, whose root we are not given.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.insecure:
        if settings.authority:
            raise ConfigError("a cluster cannot have both certificate-authority and insecure-skip-tls-verify")
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif settings.authority:
        try:
            tls.load_verify_locations(cadata=settings.authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ConfigError("the certificate authority is not a PEM certificate") from None
    else:
        tls.load_default_certs()
    if settings.certificate:
        if not settings.key:
            raise ConfigError("the client certificate has no client-key")
        load = load_from_encrypted_file if sys.platform == "win32" else _load_from_pipes
        try:
            load(tls, settings.certificate, settings.key)
        except (OSError, ValueError, TypeError) as error:
            # OpenSSL tries to seek in the pipe, and Python reports that error in place of the real one.
            is_hidden = isinstance(error, OSError) and error.errno == errno.ESPIPE
            why = "one is not PEM, or they are a mismatch" if is_hidden else error
            raise ConfigError(f"cannot use the client certificate and key: {why}") from None
    return tls


@contextlib.contextmanager
def skip_system_authorities() -> Iterator[None]:
    """Keep the default TLS contexts that are created in this block from loading the system's CA file."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        if before is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = before


def _load_from_pipes(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Load a certificate and a key from memory. `load_cert_chain` takes only paths, so pass it pipes."""
    with _pipe(certificate) as certificate_path, _pipe(key) as key_path:
        tls.load_cert_chain(certificate_path, key_path, _refuse_password)


@contextlib.contextmanager
def _pipe(content: bytes) -> Iterator[str]:
    """Yield a path from which the content can be read once."""
    reader, writer = os.pipe()

    def write() -> None:
        with contextlib.suppress(BrokenPipeError), open(writer, "wb") as file:
            file.write(content)

    threading.Thread(target=write, daemon=True).start()  # a long chain may not fit in the pipe
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


def _refuse_password() -> NoReturn:
    raise ValueError("the key is encrypted")  # or OpenSSL would prompt at the terminal


def load_from_encrypted_file(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Load a key through an encrypted temporary file, for Windows. The password stays in this process."""
    import tempfile

    from cryptography.hazmat.primitives import serialization

    password = os.urandom(32).hex().encode()
    encrypted = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "client.pem"), "wb") as file:
            file.write(certificate + b"\n" + encrypted)
        tls.load_cert_chain(path, password=password)
