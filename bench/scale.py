"""VMOperator alone, with ten times the objects: in one process, and in two shards."""

import asyncio
from time import monotonic

import aiohttp

from bench.contenders import OURS, command
from bench.race import WINDOW, Run
from bench.stage import cpu, fleet, fresh_stage, peak_mib
from vmoperator.sandbox.controlplane import free_ports

SHARDS = ("east", "west")


async def one_process(count):
    async with fresh_stage() as stage:
        address = f"127.0.0.1:{free_ports(1)[0]}"
        run = Run(stage, [*command(OURS), f"--http-address={address}"], count)
        await run.up()
        failed_at, _ = await asyncio.gather(run.rest(), _scrape_twice(address))
        await run.drift(failed_at)
        await run.down()
        return run.figures


async def _scrape_twice(address):
    """As Prometheus would in the settled minute. A scrape reads every object."""
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for _ in range(2):
            await asyncio.sleep(WINDOW / 3)
            async with session.get(f"http://{address}/metrics") as response:
                await response.read()


async def two_shards(count):
    """One is killed when half of its objects are Ready, and started again as a Pod would be."""

    def start(shard):
        flags = ("--leader-elect", f"--shard={shard}", f"--namespace={shard}")
        return stage.start([*command(OURS), *flags])

    def ready_in_east():
        return sum(key in stage.ready for key in east)

    async with fresh_stage() as stage:
        east, west = (fleet(shard, count // 2) for shard in SHARDS)
        for shard in SHARDS:
            stage.add_namespace(shard)
        await stage.create(east + west)
        began = monotonic()
        victim, survivor = map(start, SHARDS)
        await stage.until(lambda: ready_in_east() >= len(east) // 2)
        stage.kill(victim)
        ready_at_kill = ready_in_east()
        successor = start(SHARDS[0])
        took = await stage.last(stage.ready, east + west) - began

        await stage.check(east + west, count)
        configs = (stage.cluster.kube.within(n).get("ProviderConfig", "default") for n in SHARDS)
        return {
            "up": took,
            "ready_at_kill": ready_at_kill,
            "machines": len(stage.mock.machines()),
            "created": stage.mock.stats()["created"],
            "orphans": sum(config["status"]["orphanCount"] for config in configs),
            "memory": max(map(peak_mib, (survivor, successor))),
            "cpu_survivor": cpu(survivor),
        }
