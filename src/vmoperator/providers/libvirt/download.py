"""Fetches an image that is named by a URL and a checksum, and decides whether it is safe."""

import asyncio
import hashlib
import re
import struct
from dataclasses import dataclass, field
from typing import IO
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http import HttpProcessingError

from vmoperator.providers.allowlist import AllowList
from vmoperator.providers.errors import EndpointNotAllowed, ProviderError, Rejected
from vmoperator.providers.outbound import http_session

MAX_BYTES = 8 * 2**30
HEADER_BYTES = 2**21
"""The largest cluster of qcow2. The header and its extensions are in the first."""
_PATIENCE = aiohttp.ClientTimeout(total=3600, connect=20, sock_read=60)
_EXTERNAL_DATA = 1 << 2
_DATA_FILE_EXTENSION = 0x44415441


@dataclass(frozen=True, slots=True)
class Source:
    url: str = field(repr=False)
    """Its query may be a signature, so no message quotes it."""
    host: str
    sha256: str


def source(image: str) -> Source | None:
    """None if the image is the name of a volume."""
    if "://" not in image:
        return None
    if match := re.fullmatch(r"(https?://[!\"$-~]+)#sha256=([0-9a-fA-F]{64})", image):
        try:
            parts = urlsplit(match[1])
            if parts.hostname and parts.port != 0 and "@" not in parts.netloc:
                return Source(match[1], parts.hostname, match[2].lower())
        except ValueError:
            pass
    raise Rejected(
        "An image's URL must look like https://host/name.qcow2#sha256=HEX, with 64 hex digits and"
        " no password. Correct the image."
    )


async def download(origin: Source, allowed: AllowList, file: IO[bytes]) -> None:
    """Returns only if the file's content has the checksum."""
    try:
        digest = await _get(origin, allowed, file)
    except EndpointNotAllowed as error:
        raise EndpointNotAllowed(
            f'The operator may not fetch an image from "{origin.host}". Correct the image, or ask'
            " its administrator to list the URL in the config's spec.images, or for an"
            " --allow-endpoint.",
            error.verdict.detail,
        ) from None
    except (OSError, aiohttp.ClientError, HttpProcessingError, ValueError) as error:
        detail = str(error) if isinstance(error, OSError) else ""
        raise _failed(origin, detail or type(error).__name__) from None
    if digest != origin.sha256:
        raise Rejected("The image that was fetched has another checksum. Correct its #sha256=.")


def size_of(file: IO[bytes]) -> int:
    """Leaves the file at its start."""
    file.seek(0)
    header = file.read(HEADER_BYTES)
    file.seek(0)
    return virtual_size(header)


def virtual_size(header: bytes) -> int:
    """The size of a qcow2 disk that is safe to use. QEMU would open any file that it names."""
    try:
        magic, version, backing, _, _, size, encrypted = struct.unpack_from(">4sIQIIQI", header)
        if magic != b"QFI\xfb" or version not in (2, 3):
            raise struct.error
        features, offset = struct.unpack_from(">Q20xI", header, 72) if version == 3 else (0, 72)
        extensions = set()
        while (extension := struct.unpack_from(">II", header, offset))[0]:
            extensions.add(extension[0])
            offset += 8 + -(-extension[1] // 8) * 8
    except struct.error:
        raise Rejected("The image is not in the format qcow2. Convert it with qemu-img.") from None
    if backing or encrypted or features & _EXTERNAL_DATA or _DATA_FILE_EXTENSION in extensions:
        raise Rejected(
            "The image is encrypted, or names a backing file or a data file. Make one that stands"
            " alone with qemu-img convert."
        )
    return int(size)


async def _get(origin: Source, allowed: AllowList, file: IO[bytes]) -> str:
    digest = hashlib.sha256()

    def keep(chunk: bytes) -> None:
        digest.update(chunk)
        file.write(chunk)
        file.flush()

    async with (
        http_session(
            origin.url,
            allowed,
            headers={"Accept-Encoding": "identity"},
            timeout=_PATIENCE,
            auto_decompress=False,
            read_bufsize=2**20,
        ) as session,
        session.get(origin.url, allow_redirects=False) as reply,
    ):
        _check_status(origin, reply.status)
        _check_size(reply.content_length or 0)
        async for chunk in reply.content.iter_any():
            _check_size(file.tell() + len(chunk))
            await asyncio.to_thread(keep, chunk)
    return digest.hexdigest()


def _check_status(origin: Source, status: int) -> None:
    if 300 <= status < 400:
        raise Rejected("The image's URL redirects, which is not followed. Give the final URL.")
    if 400 <= status < 500 and status not in (408, 429):
        raise Rejected("The image's server refuses its URL. Correct the image.", f"HTTP {status}")
    if status != 200:
        raise _failed(origin, f"HTTP {status}")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Rejected(
            f"The image is larger than {MAX_BYTES // 2**30} GiB. Put it in the pool, and name the"
            " volume."
        )


def _failed(origin: Source, detail: str) -> ProviderError:
    return ProviderError(f'The image cannot be fetched from "{origin.host}".', detail)
