"""Credentials for the API server, loaded by the official client and kept fresh."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import structlog
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.config.incluster_config import SERVICE_TOKEN_FILENAME
from kubernetes.config.kube_config import KubeConfigMerger

from vmoperator.api import names

log = structlog.get_logger()

# A projected token is replaced at least two minutes before it expires.
RELOAD_AFTER = 60.0
RELOAD_AT_MOST_EVERY = 1.0


class LoginError(Exception):
    pass


class Login:
    """Follows kubectl: KUBECONFIG, else the default file, else the Pod's ServiceAccount."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        default = Path("~/.kube/config").expanduser()
        given = kubeconfig or os.environ.get("KUBECONFIG")
        self._files = given or (str(default) if default.exists() or context else None)
        self._source = "--kubeconfig" if kubeconfig else "KUBECONFIG"
        self._context = context
        self._lock = asyncio.Lock()
        self._loaded_at = 0.0
        try:
            self._settings = settings = self._load()
            self._tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            self._use(settings)
        except Exception as error:  # a broken file raises anything from YAMLError to TypeError
            raise LoginError(self._explain(error)) from error
        if not settings.verify_ssl:
            self._tls.check_hostname = False
            self._tls.verify_mode = ssl.CERT_NONE
        self.server: str = settings.host.rstrip("/")

    @property
    def namespace(self) -> str:
        """The one that kubectl would use."""
        if self._files is None:
            return Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
        contexts = KubeConfigMerger(self._files).config["contexts"]
        found: str | None = contexts.get_with_name(self._context)["context"].safe_get("namespace")
        return found or "default"

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0),
            headers={"User-Agent": names.MANAGER},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._settings.proxy,
            middlewares=(*middlewares, self._authenticate),
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        await self._reload_if_older_than(RELOAD_AFTER)
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        request.server_hostname = self._settings.tls_server_name
        response = await send(request)
        if response.status == 401:
            await self._reload_if_older_than(RELOAD_AT_MOST_EVERY)
        return response

    async def _reload_if_older_than(self, age: float) -> None:
        # Others go on with the old credentials while one request waits for an exec plugin.
        if time.monotonic() - self._loaded_at < age or self._lock.locked():
            return
        async with self._lock:
            try:
                self._use(await asyncio.to_thread(self._load))
            except Exception as error:
                self._loaded_at = time.monotonic()
                log.warning("cannot reload the cluster credentials", error=self._explain(error))

    def _load(self) -> Configuration:
        settings = Configuration()
        if self._files is None:
            config.load_incluster_config(settings)
            return settings
        # Pinned, so that `kubectl config use-context` cannot hand us another cluster's secrets.
        self._context = self._context or config.list_kube_config_contexts(self._files)[1]["name"]
        with _logged_errors_raise():
            config.load_kube_config(self._files, self._context, settings, persist_config=False)
        return settings

    def _use(self, settings: Configuration) -> None:
        authorization: str = settings.api_key.get("BearerToken", "").strip()
        if not authorization.isprintable():
            raise LoginError("its token holds a line break or a control character. Remove that.")
        if settings.cert_file:
            self._tls.load_cert_chain(settings.cert_file, settings.key_file)
        self._authorization = authorization
        self._loaded_at = time.monotonic()

    def _explain(self, error: Exception) -> str:
        if self._files is None:
            return (
                "No kubeconfig was found, and this is not a Pod with a ServiceAccount."
                " Set KUBECONFIG."
            )
        if not any(Path(file).expanduser().exists() for file in self._files.split(os.pathsep)):
            return f"The kubeconfig {self._files} does not exist. Correct {self._source}."
        # A YAML error goes on to quote the file, which holds secrets.
        cause = str(error).partition("\n")[0]
        if f"Expected object with name {self._context} in" in cause and "/contexts list" in cause:
            cause = f'it has no context "{self._context}". See: kubectl config get-contexts'
        return f"The kubeconfig {self._files} cannot be used: {cause}"


@contextmanager
def _logged_errors_raise() -> Iterator[None]:
    """When an exec plugin fails, the client only logs that and goes on with no credentials."""

    def escalate(record: logging.LogRecord) -> bool:
        if record.module == "kube_config" and record.levelno >= logging.ERROR:
            raise LoginError(record.getMessage())
        return True

    logging.root.addFilter(escalate)
    try:
        yield
    finally:
        logging.root.removeFilter(escalate)
