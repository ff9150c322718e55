"""What each of AWS's error codes means for the loop."""

from vmoperator.providers.errors import (
    SLOW_RETRY,
    CredentialsRejected,
    InvalidReply,
    ProviderError,
    Rejected,
    Throttled,
)

_THROTTLED = {"RequestLimitExceeded", "Throttling", "ThrottlingException"}
_BAD_KEYS = {
    "AuthFailure",
    "ExpiredToken",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
}
_FORBIDDEN = {"AccessDenied", "UnauthorizedOperation"}
_NO_CAPACITY = {
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "InsufficientVolumeCapacity",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
}
_OVER_QUOTA = {
    "ConcurrentSnapshotLimitExceeded",
    "InstanceLimitExceeded",
    "MaxSpotInstanceCountExceeded",
    "NetworkInterfaceLimitExceeded",
    "PendingVerification",
    "ResourceLimitExceeded",
    "SnapshotCreationPerVolumeRateExceeded",
    "SnapshotLimitExceeded",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
}
# What is not found here was seen a moment ago, so it is one of EC2's reads that lags.
_NOT_NOW = {
    "ConcurrentTagAccess",
    "IncorrectInstanceState",
    "IncorrectModificationState",
    "IncorrectSpotRequestState",
    "IncorrectState",
    "InvalidAttachment.NotFound",
    "InvalidIPAddress.InUse",
    "InvalidInstanceID.NotFound",
    "InvalidSnapshot.NotFound",
    "InvalidVolume.NotFound",
    "VolumeInUse",
}


class Refusal(Exception):
    """An error reply from AWS. It is the `__cause__` of the ProviderError that stands for it."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code)
        self.status, self.code, self.message = status, code, message


def code_of(error: ProviderError) -> str:
    """Empty if AWS did not answer."""
    return error.__cause__.code if isinstance(error.__cause__, Refusal) else ""


def took_no_effect(error: ProviderError) -> bool:
    cause = error.__cause__
    if not isinstance(cause, Refusal) or not cause.code:
        return False
    return cause.status < 500 or cause.code in _THROTTLED | _NO_CAPACITY


def translate(action: str, refusal: Refusal) -> ProviderError:
    code = refusal.code
    detail = f"{code}: {refusal.message}"[:400]
    if code in _THROTTLED:
        return Throttled("AWS limits the rate of this account's requests.", code, retry_after=1)
    # The messages for these two quote the request's signature, or a page of encoded text.
    if code in _BAD_KEYS:
        return CredentialsRejected(
            "AWS rejects the credentials. Correct the Secret, or the operator's clock.", code
        )
    if code in _FORBIDDEN:
        return CredentialsRejected(f"The credentials may not call {action}. Allow it in IAM.", code)
    if code in _NO_CAPACITY:
        return ProviderError(
            "EC2 has no capacity for this now. Wait, or choose another size, zone or profile.",
            detail,
            retry_after=SLOW_RETRY,
        )
    if code in _OVER_QUOTA:
        return ProviderError(
            "The account is at one of EC2's quotas. Wait, or have it raised.",
            detail,
            retry_after=SLOW_RETRY,
        )
    if refusal.status >= 500:
        return ProviderError(f"AWS failed to carry out {action}.", detail)
    if not code:
        return not_aws(action, f"HTTP {refusal.status}")
    if code in _NOT_NOW:
        return ProviderError(f"EC2 cannot carry out {action} yet.", detail)
    return Rejected(f"AWS refuses {action}.", detail)


def not_aws(action: str, detail: str = "") -> InvalidReply:
    return InvalidReply(f"The reply to {action} is not one of AWS's. Check spec.endpoint.", detail)
