"""Finds out whether an S3 server refuses to overwrite when asked not to. Every commit relies on that."""

import uuid
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

_CONNECTION = (
    "allow_http allow_invalid_certificates connect_timeout timeout "
    "proxy_url proxy_ca_certificate proxy_excludes"
)
_REQUESTS = (
    "endpoint region default_region virtual_hosted_style_request request_payer unsigned_payload skip_signature "
    "access_key_id secret_access_key session_token web_identity_token_file role_arn role_session_name "
    "checksum_algorithm server_side_encryption sse_kms_key_id disable_bulk_delete"
)


def refuses_overwrites(uri: str, settings: Mapping[str, str]) -> bool:
    """Create one object twice, then delete it. deltalake cannot do this: it looks before it writes."""
    from obstore.exceptions import AlreadyExistsError

    store, name = _store(uri, settings), f"_probe-{uuid.uuid4().hex}"
    refused = False
    try:
        for _ in range(2):
            store.put(name, b"probe", mode="create")
    except AlreadyExistsError:
        refused = True
    except Exception as error:
        if "501 Not Implemented" in str(error):
            return False
        raise
    store.delete(name)
    return refused


def _store(uri: str, settings: Mapping[str, str]) -> Any:
    from obstore.store import S3Store

    config: Any = {f"aws_{key}": settings[key] for key in _REQUESTS.split() if key in settings}
    client: Any = {key: settings[key] for key in _CONNECTION.split() if key in settings}
    if certificate := settings.get("certificate_path"):
        client["root_certificate"] = Path(certificate).read_bytes()
    retries: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
    return S3Store.from_url(uri, config=config, client_options=client, retry_config=retries)
