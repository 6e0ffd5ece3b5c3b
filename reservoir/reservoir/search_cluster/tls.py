"""A TLS context from the trust store and key store that a Java config names."""

import secrets
import ssl
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
    pkcs12,
)

from reservoir.errors import ReservoirError
from reservoir.search_cluster.server import Tls


def tls_context(tls: Tls, root: Path) -> ssl.SSLContext:
    """Each store is PEM or PKCS #12. The server's certificate is always verified."""
    store = None
    try:
        store = tls.truststore and root / tls.truststore
        context = ssl.create_default_context(
            cadata=_trusted(store, tls.truststore_password) if store else None
        )
        if store := tls.keystore and root / tls.keystore:
            _add_identity(context, store, tls.keystore_password)
    except (OSError, ValueError) as error:
        raise ReservoirError(
            f"Cannot use the TLS store {store}: {getattr(error, 'strerror', None) or error}. Check its path and "
            "password. It must be PEM or PKCS #12: convert JKS with `keytool -importkeystore -deststoretype pkcs12`."
        ) from None
    context.check_hostname = tls.checks_host
    return context


def _is_pem(store: Path) -> bool:
    return b"-----BEGIN" in store.read_bytes()


def _trusted(store: Path, password: str) -> str:
    if _is_pem(store):
        return store.read_text(encoding="ascii", errors="ignore")
    _, own, others = pkcs12.load_key_and_certificates(store.read_bytes(), password.encode() or None)
    if not own and not others:
        raise ValueError("it holds no certificate")
    return "".join(one.public_bytes(Encoding.PEM).decode() for one in (own, *others) if one)


def _add_identity(context: ssl.SSLContext, store: Path, password: str) -> None:
    if _is_pem(store):
        context.load_cert_chain(store, password=password)
        return
    key, own, others = pkcs12.load_key_and_certificates(store.read_bytes(), password.encode() or None)
    if not key or not own:
        raise ValueError("it holds no private key")
    once = secrets.token_hex(32).encode()  # `ssl` takes a key only from a file
    with tempfile.NamedTemporaryFile(buffering=0) as pem:
        pem.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(once)))
        pem.writelines(one.public_bytes(Encoding.PEM) for one in (own, *others))
        context.load_cert_chain(pem.name, password=once)
