"""The kopf baseline: create and delete handlers and a timer, for the provider at PROVIDER_URL.

It is given its best chance: async handlers, uvloop, no parsing of the official client's replies,
and waits inside the handlers, since each TemporaryError would cost writes.
"""

import asyncio
import logging
import os

import aiohttp
import kopf
from aiolimiter import AsyncLimiter
from kubernetes.aio import client, config
from kubernetes.utils import parse_quantity

from bench import objects

KIND = ("compute.example.com", "v1", "virtualmachines")
SOON, LATER = 2, 60


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.persistence.finalizer = objects.FINALIZER
    settings.persistence.progress_storage = kopf.AnnotationsProgressStorage()
    settings.posting.loggers = False
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    await config.load_kube_config()
    api = client.ApiClient()
    memo.core, memo.discovery = client.CoreV1Api(api), client.DiscoveryV1Api(api)
    memo.custom = client.CustomObjectsApi(api)
    memo.provider = aiohttp.ClientSession(os.environ["PROVIDER_URL"])
    qps = int(os.environ["PROVIDER_QPS"])
    memo.limiter = AsyncLimiter(qps, 1) if qps else None


@kopf.on.create(*KIND, backoff=SOON)
async def create(body, meta, spec, namespace, patch, memo, **_):
    order = {
        "name": meta["name"],
        "image": spec["image"],
        "cpu": spec["cpu"],
        "memoryMiB": int(parse_quantity(spec["memory"])) >> 20,
    }
    machine = await call(memo, "POST", "", json=order, headers={"Idempotency-Key": meta["uid"]})
    await report_now(memo, body, machine)
    while machine["phase"] == "Provisioning":
        await asyncio.sleep(SOON)
        machine = await call(memo, "GET", f"/{machine['id']}")

    core, discovery = memo.core, memo.discovery
    secret, endpoints = objects.secret(meta, machine), objects.endpoint_slice(meta, machine)
    await write(core.create_namespaced_secret_without_preload_content, namespace, secret)
    await write(
        core.create_namespaced_service_without_preload_content, namespace, objects.service(meta)
    )
    await write(
        discovery.create_namespaced_endpoint_slice_without_preload_content, namespace, endpoints
    )
    patch.status.update(announce(body, machine))


@kopf.on.delete(*KIND, backoff=SOON)
async def delete(body, status, memo, **_):
    if "id" in status and (machine := await call(memo, "DELETE", f"/{status['id']}")):
        await report_now(memo, body, machine)
        while machine:
            await asyncio.sleep(SOON)
            machine = await call(memo, "GET", f"/{status['id']}")


@kopf.timer(*KIND, interval=LATER, initial_delay=LATER)
async def check(body, status, patch, memo, **_):
    if status.get("phase") == "Running":
        machine = await call(memo, "GET", f"/{status['id']}")
        if machine and machine["phase"] != "Running":
            patch.status.update(announce(body, machine))


async def call(memo, method, path, **options):
    """None for a machine that is gone."""
    if memo.limiter:
        await memo.limiter.acquire()
    async with memo.provider.request(method, f"/v1/vms{path}", **options) as response:
        if response.status == 404:
            return None
        response.raise_for_status()
        return await response.json()


def announce(body, machine):
    kopf.info(body, reason=machine["phase"], message=f"The machine is {machine['phase']}.")
    return objects.status(body.metadata, machine)


async def report_now(memo, body, machine):
    """kopf applies a handler's patch only once the handler has returned."""
    group, version, plural = KIND
    await write(
        memo.custom.patch_namespaced_custom_object_status_without_preload_content,
        *(group, version, body.metadata.namespace, plural, body.metadata.name),
        {"status": announce(body, machine)},
        _content_type="application/merge-patch+json",
    )


async def write(method, *args, **options):
    async with await method(*args, **options) as response:
        await response.read()
        if response.status != 409:
            response.raise_for_status()
