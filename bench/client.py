"""The lightest client for a sandbox's API server, so that measuring costs little."""

import base64
import ssl
from pathlib import Path

import aiohttp
import orjson

GROUP = "/apis/compute.example.com/v1"


def vms(namespace, name=""):
    return f"{GROUP}/namespaces/{namespace}/virtualmachines/{name}".rstrip("/")


class Client:
    def __init__(self, kubeconfig):
        config = orjson.loads(Path(kubeconfig).read_bytes())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.session = aiohttp.ClientSession(
            cluster["server"],
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=authority)),
            headers={"Authorization": f"Bearer {user['token']}"},
            timeout=aiohttp.ClientTimeout(),
            raise_for_status=True,
        )

    async def send(self, method, path, body=None):
        """Returns the reply, unparsed."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else orjson.dumps(body)
        async with self.session.request(
            method, path, data=data, headers={"Content-Type": kind}
        ) as response:
            return await response.read()

    async def count(self, path):
        page = orjson.loads(await self.send("GET", f"{path}?limit=1"))
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    async def watch_vms(self):
        """Yields (type, object): each VirtualMachine that exists, then each change."""
        version = "0"
        while True:
            path = f"{GROUP}/virtualmachines?watch=1&resourceVersion={version}"
            async with self.session.get(path) as response:
                async for line in response.content:
                    event = orjson.loads(line)
                    assert event["type"] != "ERROR", event["object"]["message"]
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event["type"], event["object"]
