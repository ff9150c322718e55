"""The user data, which also carries the SSH keys: EC2 itself takes one key, registered before."""

import gzip
import json
from collections.abc import Sequence
from email import message_from_string
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

from vmoperator.core.identity import digest
from vmoperator.providers.errors import Rejected

LIMIT = 16 * 1024
# Without this, cloud-init lets a later list of keys replace an earlier one.
_APPEND = "list(append)+dict(no_replace,recurse_list)+str()"


def build(text: str | None, keys: Sequence[str]) -> bytes:
    """The same bytes each time, as a ClientToken needs."""
    data = (_with_keys(text, keys) if keys else text or "").encode()
    if len(data) > LIMIT:
        data = gzip.compress(data, mtime=0)  # cloud-init unpacks it
    if len(data) > LIMIT:
        raise Rejected(
            "The user data is too large for EC2. Shorten it.",
            f"with the SSH keys and compressed, the user data has {len(data)} bytes, and EC2 takes"
            f" {LIMIT}",
        )
    return data


def _with_keys(text: str | None, keys: Sequence[str]) -> str:
    ours = f"#cloud-config\n{json.dumps({'ssh_authorized_keys': list(keys)}, ensure_ascii=False)}\n"
    if not text:
        return ours
    last = MIMEText(ours, "cloud-config")
    last["Merge-Type"] = _APPEND
    return MIMEMultipart(
        boundary=digest(text, length=32), _subparts=[_part(text), last]
    ).as_string()


def _part(text: str) -> Message:
    """cloud-init's own rule: MIME if it says so early on, else the first line tells the kind."""
    if "mime-version:" in text[:4096].lower():
        return message_from_string(text)
    return MIMEText(text, "x-not-multipart")
