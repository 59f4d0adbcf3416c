"""Redacting secrets from logs, which are published with the results."""

import os
import re
from collections.abc import Iterable

REDACTED = "[removed]"
SECRET_NAME_PATTERN = (
    r"secret|password|passwd|token|credential|(?:access|api|private)[._-]?key|account.?key|\.sas\."
)
SECRET_ASSIGNMENT = re.compile(
    rf"""((?:{SECRET_NAME_PATTERN})[\w.-]{{0,100}}["']?(?:=|: ?))("[^"\n]*"|'[^'\n]*'|[^\s"',]+)""",
    re.IGNORECASE,
)
URL_SIGNATURE = re.compile(r"((?:\bsig|signature)=)[^\s&;]+", re.IGNORECASE)
URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)")
MIN_SECRET_LENGTH = 8  # a shorter value, such as "true", would also match ordinary text


class Redactor:
    """Redacts `known_secrets` and the values of environment variables that match `SECRET_NAME_PATTERN`."""

    def __init__(self, known_secrets: Iterable[str]) -> None:
        environment_secrets = [
            value for name, value in os.environ.items() if re.search(SECRET_NAME_PATTERN, name, re.IGNORECASE)
        ]
        secrets = {*known_secrets, *environment_secrets}
        self._secrets = sorted(
            (secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH), key=len, reverse=True
        )

    def redact_values(self, text: str) -> str:
        """Redact only the known values. Fast enough for an event log, whose settings Spark redacts itself."""
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def redact(self, text: str) -> str:
        """Redact the known values, assignments such as `token=...`, and passwords and signatures in URLs."""
        text = self.redact_values(text)
        text = SECRET_ASSIGNMENT.sub(rf"\1{REDACTED}", text)
        text = URL_SIGNATURE.sub(rf"\1{REDACTED}", text)
        return URL_PASSWORD.sub(rf"\1{REDACTED}", text)
