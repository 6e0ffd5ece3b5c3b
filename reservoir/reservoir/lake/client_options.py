"""What a store's client is told, and the addresses and options that would make it unsafe."""

import os
import re
from collections.abc import Mapping

from reservoir.errors import ReservoirError

# On HDFS, deltalake writes a name that a URL escapes to one place, and looks for it in another.
_ADDRESS = re.compile(
    r"(hdfs://([\w.-]*|\[[\da-f:]+\])(:(?P<port>\d+))?|s3://[\w.-]+)(/[\w.=+,~-]+)*", re.ASCII
)
_SAME_AS = {"endpoint_url": "endpoint", "endpoint_url_s3": "endpoint", "token": "session_token"}
_OFF = ("", "false", "0", "no", "n", "off")
_SAFE_VALUES = {
    "allow_unsafe_rename": _OFF,
    "s3_allow_unsafe_rename": _OFF,
    "mount_allow_unsafe_rename": _OFF,
    "s3_locking_provider": ("",),  # a lock that other writers do not take protects nothing
    "conditional_put": ("etag",),
}
_CREDENTIALS = (
    {"access_key_id", "secret_access_key"},
    {"web_identity_token_file", "role_arn"},
    {"container_credentials_relative_uri"},
    {"container_credentials_full_uri", "container_authorization_token_file"},
)


def scheme_of(uri: str) -> str:
    """`hdfs`, `s3`, or nothing for a local folder. A refusal never repeats the URI: it may hold a password."""
    if not (named := re.match(r"([\w+.-]+)://", uri)):
        return ""
    scheme = named[1]
    if scheme not in ("hdfs", "s3"):
        remedy = "hdfs:// and the name node's RPC port" if "hdfs" in scheme else "a folder, hdfs:// or s3://"
        raise ReservoirError(
            f"{scheme}:// cannot be a lake, since we cannot commit to it atomically. Set `lake.uri` to {remedy}."
        )
    address = _ADDRESS.fullmatch(uri)
    if not address or int(address["port"] or 0) > 65535:
        form = "hdfs://HOST:PORT/FOLDER" if scheme == "hdfs" else "s3://BUCKET/FOLDER"
        raise ReservoirError(
            f"`lake.uri` must have the form {form}, with folder names of ASCII letters, digits and `_.=+,~-`. "
            "Credentials go in [lake.options]."
        )
    return scheme


def client_options(uri: str, given: Mapping[str, object]) -> dict[str, str]:
    """The options for deltalake: the user's, over defaults that keep data private and failures prompt."""
    scheme = scheme_of(uri)
    options = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in given.items()
    }
    _require_safe({**_environment("AWS_" if scheme == "s3" else "MOUNT_"), **options})
    if scheme == "hdfs":
        return {**_hdfs_defaults(uri), **options}
    if scheme == "s3":
        settings = s3_settings(options)
        _require_credentials(uri, settings)
        plain = settings.get("endpoint", "").startswith("http://")
        defaults = {"max_retries": "3", "retry_timeout": "10s", "allow_http": str(plain).lower()}
        return {**{key: value for key, value in defaults.items() if key not in settings}, **options}
    return options


def s3_settings(options: Mapping[str, str]) -> dict[str, str]:
    """What the S3 client will go by, environment included, under one name for each setting."""
    return {_plain(key): value for key, value in [*_environment("AWS_").items(), *options.items()] if value}


def secrets_in(options: Mapping[str, str]) -> list[str]:
    """The values that no message may show, longest first."""
    pairs = [*_environment("AWS_").items(), *options.items()]
    found = {
        value
        for key, value in pairs
        if value and re.search(r"secret|token$|password|key(_id|_base64)?$", key, re.I)
    }
    return sorted(found, key=len, reverse=True)


def _hdfs_defaults(uri: str) -> dict[str, str]:
    one_name_node = re.match(r"hdfs://[^/]+:\d+", uri)
    return {
        "fs.permissions.umask-mode": "077",
        # Left alone, the client waits for minutes. Each attempt makes a call twice.
        "dfs.client.failover.max.attempts": "0" if one_name_node else "3",
        "ipc.client.connect.timeout": "5000",
        "ipc.client.rpc-timeout.ms": "5000",
        "dfs.client.socket-timeout": "20000",
    }


def _require_safe(options: Mapping[str, str]) -> None:
    for key, value in options.items():
        if _plain(key) in _SAFE_VALUES and value.lower() not in _SAFE_VALUES[_plain(key)]:
            raise ReservoirError(
                f"With {key} = {value}, commits are not atomic, and one writer could erase another's. "
                "Remove it from [lake.options] and the environment."
            )


def _require_credentials(uri: str, settings: Mapping[str, str]) -> None:
    """Without any, the client would ask a cloud's metadata service, which elsewhere is silent or a stranger."""
    if not (
        any(keys <= settings.keys() for keys in _CREDENTIALS)
        or (os.environ.get("AWS_PROFILE") and "endpoint" not in settings)
        or os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
        or settings.get("skip_signature", "").lower() not in _OFF
    ):
        raise ReservoirError(
            f"There are no credentials for {uri}. Set aws_access_key_id and aws_secret_access_key in "
            "[lake.options], or in capitals in the environment. To use the role of an EC2 machine, "
            "export AWS_EC2_METADATA_DISABLED=false."
        )


def _environment(prefix: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper().startswith(prefix)}


def _plain(key: str) -> str:
    name = key.lower().removeprefix("aws_")
    return _SAME_AS.get(name, name)
