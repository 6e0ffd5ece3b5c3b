"""A remote store's failure, as one line with a remedy."""

import re
from collections.abc import Iterable

from reservoir.errors import ReservoirError, Unavailable

_NOISE = re.compile(
    r"\s+at (org|java)\.[\w.$/]+\(.*"  # the name node's stack trace
    r"|\x1b\[\d+m|Kernel error( ->|:)|Generic \w+ error:?"
    r"|The operation lacked the necessary privileges to complete for path \S*|- Server returned non-2xx status code"
    r"|(?<=://)[^/\s]*@",
    re.DOTALL,
)
# The rest of an S3 error repeats the request, with its session token.
_S3_ERROR = re.compile(r"(<\?xml.*?)?<Error>.*?<Code>(.*?)</Code>(\s*<Message>(.*?)</Message>)?.*", re.DOTALL)
_NO_BUCKET = "Create the bucket, or correct `lake.uri` and the endpoint in [lake.options]."
_LASTING = {
    "s3": {
        r"NoSuchBucket|File not found: \S*_delta_log/$|list-type=2.*404 Not Found": _NO_BUCKET,
        r"40[13] (Unauthorized|Forbidden)": "Check the keys in [lake.options], and their rights to the bucket.",
        r"URL scheme is not allowed|Invalid URI|failed to parse|without LOCATION": (
            "Check the endpoint, region and keys in [lake.options]."
        ),
    },
    "hdfs": {r"[Pp]ermission denied": "Give this user that folder, or set `lake.uri` to one of its own."},
}
_PASSING = {
    "s3": "Check that the server is up, and the endpoint in [lake.options].",
    "hdfs": "Check that HDFS is up, and that `lake.uri` names the name node's RPC port.",
}


def plain_cause(error: BaseException, secrets: Iterable[str]) -> str:
    text = str(error)
    for secret in secrets:
        text = text.replace(secret, "***")
    text = _S3_ERROR.sub(r"\2 \4", _NOISE.sub("", text))
    return ": ".join(filter(None, (" ".join(part.split()) for part in text.split("↳")))).rstrip(".")


def explained(scheme: str, failure: str, cause: str) -> ReservoirError:
    """`Unavailable` only where waiting may help, so that nobody retries a wrong key."""
    for pattern, remedy in _LASTING[scheme].items():
        if re.search(pattern, cause):
            cause = "the server has no such bucket" if remedy == _NO_BUCKET else cause
            return ReservoirError(f"{failure}: {cause}. {remedy}")
    silent = re.search(r"IO error|error sending request", cause)
    return Unavailable(
        f"{failure}: {cause}. {_PASSING[scheme] if silent else 'Check the lake with `reservoir doctor`.'}"
    )
