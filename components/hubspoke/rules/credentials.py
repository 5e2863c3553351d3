"""Tells which of an exec plugin's arguments and variables are likely to be credentials."""

import re
from collections.abc import Sequence

_SECRET_NAME = re.compile(
    r"(secret|token|passw(or)?d|passphrase|credential|(^|[-_]|api)key)(?!.*[-_](file|path|id|url|uri|name)$)",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=[\w+~]*\d)(?=[\w+~]*[a-zA-Z])[\w+~]{32}|://[^/\s]*@|PRIVATE KEY", re.ASCII)


def in_variable(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _RANDOM.search(value[:4096]))


def in_argument(arguments: Sequence[str], index: int) -> bool:
    argument, before = arguments[index], arguments[index - 1] if index else ""
    if argument.startswith("-"):
        flag, _, value = argument.partition("=")
        return bool(value) and in_variable(flag, value)
    return in_variable(before if before.startswith("-") and "=" not in before else "", argument)
