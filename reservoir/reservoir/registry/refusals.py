"""The ways in which the registry says no, by Confluent's error codes."""

from enum import IntEnum

from reservoir.errors import ReservoirError


class Code(IntEnum):
    """The first three digits are the HTTP status."""

    BAD_JSON = 400
    SUBJECT_NOT_FOUND = 40401
    VERSION_NOT_FOUND = 40402
    SCHEMA_NOT_FOUND = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    NO_SUBJECT_CONFIG = 40408
    NO_SUBJECT_MODE = 40409
    INCOMPATIBLE = 409
    BAD_MEDIA_TYPE = 415
    BAD_BODY = 422
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_LEVEL = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    STILL_REFERENCED = 42206
    INVALID_SUBJECT = 42208
    TOO_LARGE = 42209
    STORE_FAILED = 50001


class Refusal(ReservoirError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.status = int(str(code.value)[:3])
