"""The manual's limits and timings, taken from the code's constants."""

from ci.pages import filled, table
from vmoperator.driver import errors, transport
from vmoperator.external import collection, executor, poller
from vmoperator.external.collection import MAX_LISTING_BYTES, MAX_PAGES
from vmoperator.framework import client, events, lease, login, queue, replica
from vmoperator.framework import conditions as condition
from vmoperator.kinds.machine.publisher import CONFLICT_RECHECK

PAGE = "docs/reference/limits.md"
_MIB = 2**20


def page() -> str:
    limits = {"providers": _providers(), "retries": _retries(), "cluster": _cluster()}
    return filled(PAGE, {name: table(("What", "Value"), v.items()) for name, v in limits.items()})


def _providers() -> dict[str, str]:
    return {
        "One HTTP exchange, from connecting to the last byte": f"{transport.TIMEOUT:g} s",
        "One HTTP reply": f"{transport.MAX_REPLY // _MIB} MiB",
        "One listing": f"{MAX_PAGES:,} pages and {MAX_LISTING_BYTES // _MIB} MiB",
        "Attempts to read each page after the first": f"{collection.PAGE_ATTEMPTS}",
        "Machines in transition are polled": (
            f"every {poller.TRANSITION_INTERVAL:g} s, {poller.IDS_PER_CALL} in a call"
        ),
        "In a namespace with no volumes, or no images, a ProviderConfig lists them": (
            f"every {poller.UNUSED_INTERVAL:g} s, and at once for the first object"
        ),
        "A failing poll shows on the ProviderConfig": f"once it has lasted {poller.GRACE:g} s",
        "An inventory is too old to decide on": (
            f"after three times `pollInterval`, and no sooner than {poller.LEAST_STALE_AFTER:g} s"
        ),
        "Steps in one reconcile": f"{executor.MAX_STEPS}",
        "A provider's text in a message": f"{condition.MAX_DETAIL} characters",
    }


def _retries() -> dict[str, str]:
    return {
        "An object's backoff": (
            f"{queue.FIRST_BACKOFF:g} s, doubling to {queue.MAX_BACKOFF:g} s, less up to"
            f" {queue.JITTER:.0%} at random"
        ),
        "A failing poll's backoff": (
            f"{poller.FIRST_RETRY:g} s, growing to `pollInterval` or"
            f" {poller.LEAST_STALE_AFTER:g} s, whichever is less"
        ),
        "`Retry-After` is obeyed": f"up to {errors.MAX_RETRY_AFTER:,g} s",
        "Refused credentials, addresses and deletions are tried again": (
            f"after at least {errors.SLOW_RETRY:g} s"
        ),
        "`NameConflict` is checked again": f"every {CONFLICT_RECHECK:g} s",
    }


def _cluster() -> dict[str, str]:
    return {
        "One request to the API server": f"{client.TIMEOUT.total:g} s",
        "The cache is checked against a listing": "after a watch broke, or ended early or late",
        "The cluster credentials are reloaded": f"every {login.RELOAD_AFTER:g} s, and after a 401",
        "Events that may wait to be sent": f"{events.BACKLOG:,}",
        "The leader renews the Lease": f"every {lease.RENEW_EVERY:g} s",
        "The leader stops sending": f"{lease.RENEW_DEADLINE:g} s after its last good renewal began",
        "A standby reads the Lease": f"every {lease.POLL_EVERY:g} s",
        "A standby takes a Lease that is not renewed": f"after {lease.DURATION} s",
        "After SIGTERM, reconciles under way get": (
            f"{replica.DRAIN_BEFORE_HANDOVER:g} s with `--leader-elect`, else {replica.DRAIN:g} s"
        ),
    }
