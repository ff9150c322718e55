"""The floor: sends the API writes of a machine's life, with no provider and no decisions."""

import asyncio
import os

import uvloop

from bench import objects
from bench.client import Client, vms

WORKERS = 16
MACHINE = {"id": "vm-1", "addresses": [{"type": "InternalIP", "address": "198.18.0.1"}]}


async def report(client, meta, phase):
    path = vms(meta["namespace"], meta["name"])
    status = objects.status(meta, MACHINE | {"phase": phase})
    await client.send("PATCH", f"{path}/status", {"status": status})
    events = f"/api/v1/namespaces/{meta['namespace']}/events"
    await client.send("POST", events, objects.event(meta, phase))


async def hold(client, meta, finalizers):
    patch = {"metadata": {"finalizers": finalizers}}
    await client.send("PATCH", vms(meta["namespace"], meta["name"]), patch)


async def up(client, meta):
    here = f"namespaces/{meta['namespace']}"
    await hold(client, meta, [objects.FINALIZER])
    await report(client, meta, "Provisioning")
    await client.send("POST", f"/api/v1/{here}/secrets", objects.secret(meta, MACHINE))
    await client.send("POST", f"/api/v1/{here}/services", objects.service(meta))
    slices = f"/apis/discovery.k8s.io/v1/{here}/endpointslices"
    await client.send("POST", slices, objects.endpoint_slice(meta, MACHINE))
    await report(client, meta, "Running")


async def down(client, meta):
    await report(client, meta, "Deleting")
    await hold(client, meta, None)


async def main():
    client, slots, begun = Client(os.environ["KUBECONFIG"]), asyncio.Semaphore(WORKERS), set()

    async def work(job, meta):
        async with slots:
            await job(client, meta)

    async with asyncio.TaskGroup() as tasks:
        async for _, vm in client.watch_vms():
            meta = vm["metadata"]
            job = down if "deletionTimestamp" in meta else up
            if (job, meta["uid"]) not in begun:
                begun.add((job, meta["uid"]))
                tasks.create_task(work(job, meta))


if __name__ == "__main__":
    uvloop.run(main())
