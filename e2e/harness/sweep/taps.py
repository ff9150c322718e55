"""The functions through which the operator reaches the outside, and what each call of them is.

A tap is a class, the name of its method, and a function that takes that method's
arguments and returns a Call, or None for a call that is no crash point.
"""

import json
import re
from importlib import import_module
from urllib.parse import parse_qs

from e2e.harness.sweep.calls import Call, Effect
from vmoperator.driver.transport import Transport
from vmoperator.framework.client import Client


def api_call(method, path, query=None, body=None, **_):
    # Outside namespaces there are only access reviews, which store nothing.
    target = re.search("/namespaces/[^/]+/([^?]+)", path)
    if method == "GET" or not target:
        return None
    what = re.sub("^events/.+", "events/*", target[1])
    return Call(Effect.API_WRITE, f"api {method} {what} {_gist(body or {})}".strip())


def _gist(body):
    if "involvedObject" in body:
        return f"{body['involvedObject']['kind']}/{body['reason']}"
    if conditions := body.get("status", {}).get("conditions"):
        return next(each["reason"] for each in conditions if each["type"] == "Ready")
    if (finalizers := body.get("metadata", {}).get("finalizers")) is not None:
        return "+finalizer" if finalizers else "-finalizer"
    return ""


def http_call(method, target, headers, body=b""):
    path, _, query = target.partition("?")
    route = re.sub("(/snapshots|/creates|(?<!/v1)/volumes)/[^/]+", r"\1/*", path)
    route = re.sub("^(/v1/[^/]+)/[^/]+", r"\1/*", route)
    label = f"provider {method} {route}"
    if method == "PATCH":
        # The values of tags may be tokens.
        shown = {k: ",".join(sorted(v)) if k == "tags" else v for k, v in json.loads(body).items()}
        label += "".join(f" {k}={v}" for k, v in shown.items() if k != "ifTags")
    if method != "GET":
        return Call(Effect.PROVIDER_WRITE, label)
    if route != path:
        return Call(Effect.PROVIDER_READ, label)
    return Call(Effect.PROVIDER_POLL, f"{label}?id" if "id" in parse_qs(query) else label)


def taps(driver):
    """Those of an operator whose one ProviderConfig has this type."""
    api = (Client, "_send", api_call)
    if driver == "http":
        return api, (Transport, "exchange_encoded", http_call)
    return api, *import_module(f"e2e.harness.sweep.{driver}").tap()
