"""The operator's requests as the API server logged them, so that no test takes its word."""

import json
from dataclasses import dataclass

WRITES = {"create", "update", "patch", "delete", "deletecollection"}


@dataclass(frozen=True)
class Request:
    verb: str
    group: str
    resource: str
    """Such as `secrets` or `virtualmachines/status`; empty for a path such as /version."""
    namespace: str
    name: str
    code: int


class Audit:
    def __init__(self, log):
        self._log = log

    def requests(self, namespace=None):
        """All so far, oldest first."""
        # What follows the last newline is still being written.
        *lines, _ = self._log.read_bytes().split(b"\n") if self._log.exists() else [b""]
        # A watch is logged when it starts and again when it ends.
        events = {event["auditID"]: event for event in map(json.loads, lines)}
        found = map(_request, events.values())
        return [request for request in found if namespace in (None, request.namespace)]

    def writes(self, namespace=None):
        """The attempts to change something, refused ones included, Events aside."""
        return [
            request
            for request in self.requests(namespace)
            if request.verb in WRITES and request.resource != "events"
        ]


def _request(event):
    target = event.get("objectRef", {})
    return Request(
        verb=event["verb"],
        group=target.get("apiGroup", ""),
        resource="/".join(target[key] for key in ("resource", "subresource") if key in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        code=event.get("responseStatus", {}).get("code", 0),
    )
