"""Who holds an authorized network, as written in its display name: `hubspoke:<mark>,<mark>`.

Several resources may need one range, as during a rename or when two stacks share a NAT. It goes with its
last holder. An entry with any other display name is somebody else's, and is never changed.
"""

import re
import secrets
from collections.abc import Callable, Sequence

from hubspoke.rules import allowlist

Entry = tuple[str, str]
"""A range and its display name."""

LIMIT = 100
"""Some clusters made before 1.29 take only 50. Sources disagree on which, so GKE judges that."""
OWNER_LENGTH = 8

_UNUSED = "hubspoke:unused"
_LABEL = re.compile(r"hubspoke:([0-9a-f]{12}(?:,[0-9a-f]{12})*)")


def new_mark(owner: str) -> str:
    """The owner finds what a killed create left. The rest tells a replacement from what it replaces."""
    return owner + secrets.token_hex(2)


def of(display_name: str) -> set[str] | None:
    """An entry's holders; None if hubspoke did not add it."""
    match = _LABEL.fullmatch(display_name)
    return set(match.group(1).split(",")) if match else set() if display_name == _UNUSED else None


def held(entries: Sequence[Entry], mark: str) -> list[str]:
    return [allowlist.spelled(cidr) for cidr, name in entries if mark in (of(name) or ())]


def step(
    entries: Sequence[Entry], wanted: Sequence[str], mark: str, is_mine: Callable[[str], bool], place: str
) -> list[Entry]:
    """The list after the next write, which is the same list once there is nothing left to do."""
    rest = {
        index: {holder for holder in holders if not is_mine(holder)}
        for index, (_, name) in enumerate(entries)
        if (holders := of(name)) is not None
    }
    # The plan sees only ranges, so another writer's entry for the same range is hidden from it.
    alone = {index for index, others in rest.items() if not others}
    owned = {allowlist.spelled(entries[index][0]) for index in alone}
    shown = [
        cidr if index in alone or allowlist.spelled(cidr) not in owned else f"twin of {cidr}"
        for index, (cidr, _) in enumerate(entries)
    ]
    plan = allowlist.plan(shown, wanted, owned, limit=LIMIT, place=place)
    result = []
    for index, (cidr, name) in enumerate(entries):
        spelled = allowlist.spelled(cidr)
        if index in alone and spelled in plan.removed:
            continue
        # What is on its way out stays held until the additions are in.
        if index in rest and (spelled in wanted or not plan.added):
            holders = rest[index] | ({mark} if spelled in wanted else set())
            name = "hubspoke:" + ",".join(sorted(holders)) if holders else _UNUSED
        result.append((cidr, name))
    return [*result, *((cidr, f"hubspoke:{mark}") for cidr in plan.added)]
