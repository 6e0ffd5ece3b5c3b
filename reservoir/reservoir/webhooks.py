"""Telling a URL that something has happened."""

import logging

PATIENCE = 10.0  # seconds


def post(url: str, message: object) -> str | None:
    """POST as JSON. If that fails, it returns why. A URL's path may be its secret, so none of it is repeated."""
    import httpx2

    # It logs URLs, and a user's code may have turned logging on.
    logging.getLogger("httpx2").setLevel(logging.WARNING)
    try:
        with httpx2.stream("POST", url, json=message, timeout=PATIENCE) as answer:
            return None if answer.is_success else f"it answered with status {answer.status_code}"
    except Exception as failure:  # its text may quote the URL
        return f"the call ended with {type(failure).__name__}"
