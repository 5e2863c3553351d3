"""Tells which of an exec plugin's arguments and variables are likely to be credentials."""

import re
from collections.abc import Sequence

_SECRET_NAME = re.compile(
    r"(secret|token|pass(w(or)?d|phrase|$)|pwd|credential|authorization|header|(^|[-_]|api)key|^-p$)"
    r"(?!.*[-_](file|path|id|url|uri|name)$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"(?=[\w+~]*\d)(?=[\w+~]*[a-zA-Z])[\w+~]{32}|://[^/\s]*@|PRIVATE KEY|\b(Basic|Bearer) \S", re.ASCII
)


def in_variable(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value[:4096]))


def in_argument(arguments: Sequence[str], index: int) -> bool:
    argument, before = arguments[index], arguments[index - 1] if index else ""
    words = argument.split()
    if len(words) > 1 and any(in_argument(words, n) for n in range(len(words))):  # A script for `sh -c`.
        return True
    name, _, value = argument.partition("=")
    if argument.startswith("-") or (value and name.isidentifier()):
        return bool(value) and in_variable(name, value)
    return in_variable(before if before.startswith("-") and "=" not in before else "", argument)
