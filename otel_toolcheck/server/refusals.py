"""Why a request is not taken, in the terms of both transports."""

from enum import Enum

from google.rpc import code_pb2

# Python's exporters try for 10 s in all, and give up at once on a longer wait.
RETRY_AFTER_SECONDS = 1


class Reason(Enum):
    """An HTTP status and a gRPC code. Senders retry UNAVAILABLE, and drop their batch on any other."""

    INVALID = 400, code_pb2.INVALID_ARGUMENT
    UNAUTHENTICATED = 401, code_pb2.UNAUTHENTICATED
    FOREIGN_HOST = 403, code_pb2.PERMISSION_DENIED
    NOT_FOUND = 404, code_pb2.UNIMPLEMENTED
    WRONG_METHOD = 405, code_pb2.UNIMPLEMENTED
    TOO_LARGE = 413, code_pb2.RESOURCE_EXHAUSTED
    UNSUPPORTED = 415, code_pb2.INVALID_ARGUMENT
    INTERNAL = 500, code_pb2.INTERNAL
    UNAVAILABLE = 503, code_pb2.UNAVAILABLE

    def __init__(self, http_status: int, grpc_code: int) -> None:
        self.http_status = http_status
        self.grpc_code = grpc_code


class Refusal(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
