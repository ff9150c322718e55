"""What a failure means to the loop. Proxmox answers 500 to nearly all, so its words decide."""

import re

from vmoperator.providers.errors import (
    CredentialsRejected,
    InvalidReply,
    ProviderError,
    Rejected,
    Throttled,
    Unreachable,
)

_FOR_GOOD = re.compile(
    "|".join(
        (
            "storage '.*' does not (exist|support)",
            "can't upload to storage type",
            "can't clone (VM )?to ",
            "clone feature is not supported",
            "SSH public key validation error",
            "snapshot feature is not available",
            "is not most recent snapshot",
            "shrinking disks is not supported",
        )
    )
)
_NOT_HERE = re.compile("Configuration file '.*' does not exist")


class NodeDown(Unreachable):
    def __init__(self, node: str, detail: str = "") -> None:
        super().__init__(
            f'The Proxmox node "{node}" cannot be reached. Its machines are left as they are until'
            " it is back, or they are moved to another.",
            detail,
        )


class Moved(ProviderError):
    def __init__(self, detail: str = "") -> None:
        super().__init__("The machine has just been moved or removed, and is looked for.", detail)


class Busy(ProviderError):
    def __init__(self, detail: str) -> None:
        super().__init__("Proxmox is still at work on the machine. The change waits.", detail)


def of_request(status: int, words: str, node: str | None) -> ProviderError:
    detail = f"HTTP {status}: {words}"
    if status == 400:
        return Rejected("Proxmox refused the request.", words)
    if status == 401:
        return CredentialsRejected(
            "Proxmox refused the API token. Correct the Secret that spec.credentialsSecretRef of"
            " the ProviderConfig names.",
            detail,
        )
    if status == 403:
        return CredentialsRejected(
            "The API token lacks a privilege. Grant it to both the token and its user.", detail
        )
    if status == 429:
        return Throttled(
            "A proxy before Proxmox asks for fewer calls. If this lasts, lower spec.rateLimit of"
            " the ProviderConfig.",
            detail,
            retry_after=1,
        )
    if status in (595, 596) and node:  # the node that we talk to could not pass the request on
        return NodeDown(node, detail)
    if status >= 500 and status != 501:  # which is its answer to a path that it does not have
        return of_task(words or detail)
    return InvalidReply(
        "The answer is not one of the Proxmox API's. Set spec.endpoint to the URL of the web"
        " interface, with no path, and check any proxy before it.",
        detail,
    )


def of_task(words: str) -> ProviderError:
    if _NOT_HERE.search(words):
        return Moved(words)
    if _FOR_GOOD.search(words):
        return Rejected("Proxmox refused the request.", words)
    return ProviderError("Proxmox failed a request, which will be tried again.", words)
