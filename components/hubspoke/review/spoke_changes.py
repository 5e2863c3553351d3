"""What changes for one spoke, in plain words."""

from collections.abc import Iterable, Iterator
from typing import Any

from hubspoke.argocd import stamps
from hubspoke.problems import UNKNOWN, known
from hubspoke.review import application_sets as sets
from hubspoke.review import rights
from hubspoke.review.application_sets import Elsewhere, Revised, Spec
from hubspoke.review.data import differing
from hubspoke.review.model import Change, Danger, SpokeState
from hubspoke.review.text import code, codes
from hubspoke.rules import cidrs, urls

_FACTS = {
    stamps.NAME: "its name in Argo CD",
    stamps.SERVER: "its address",
    stamps.AUTH: "its authentication",
    stamps.SERVER_NAME: "the name expected in its certificate",
    stamps.PROXY: "its proxy",
    stamps.PROJECT: "its project",
    stamps.SHARD: "its shard",
}
_INSECURE = Change("TLS checks are off, so anyone on the path can take the hub's credential", Danger.TLS)
_CLUSTER_RESOURCES = "+clusterResources"


def added(new: SpokeState) -> Iterator[Change]:
    if not new.registered:
        yield from changed(SpokeState(new.key, registered=False), new)
        return
    server, auth = (new.facts.get(stamp) for stamp in (stamps.SERVER, stamps.AUTH))
    where = f" at {_shown(stamps.SERVER, server)}" if known(server) else ""
    where = where or (f" from {code(new.cluster)}" if new.cluster else "")
    yield Change(f"is registered{where}" + (f", with {code(auth)} authentication" if known(auth) else ""))
    if new.facts.get(stamps.TLS) == "insecure":
        yield _INSECURE
    yield from (Change(f"the hub gets {phrase}") for phrase in rights.beyond(new.rights, {}))
    yield from _allow_list([], new.allow_list)
    if known(new.labels) and new.labels:
        yield Change("has labels " + codes(f"{key}={value}" for key, value in new.labels.items()))
    yield from new.events


def removed(old: SpokeState) -> Iterator[Change]:
    if old.retained:
        yield Change("leaves this stack and stays registered, with all its objects")
    elif old.registered:
        yield Change("is deregistered: Argo CD stops managing it", Danger.DEREGISTERED)
        yield from _allow_list(old.allow_list, [])
    else:
        yield from changed(old, SpokeState(old.key, registered=False))


def changed(old: SpokeState, new: SpokeState) -> Iterator[Change]:
    if old.key != new.key:
        yield Change(f"is renamed from {code(old.key)}")
    if old.offline != new.offline:
        yield Change("goes offline: it is left as it is" if new.offline else "is no longer offline")
    if old.retained != new.retained:
        yield Change("keeps its objects if it leaves this stack" if new.retained else "is no longer retained")
    if old.offline and new.offline and old != new and not new.previewed:
        yield Change("is offline, so its changes wait until it is back")
    yield from _labels(old.labels, new.labels)
    if old.previewed != new.previewed:  # A file does not tell all that a preview does.
        return
    yield from _identity(old, new)
    registration = [*_facts(old, new), *_tls(old.facts.get(stamps.TLS), new.facts.get(stamps.TLS))]
    yield from registration
    yield from _access(old, new)
    yield from _allow_list(old.allow_list, new.allow_list)
    if keys := differing(old.annotations, new.annotations):
        yield Change(f"its annotations change: {codes(keys)}")
    if old.token and new.token and old.token != new.token:
        yield Change("its token is rotated, and the old one revoked once the hub holds the new one")
    elif old.credential != new.credential and not (new.previewed and registration):
        yield Change("its credential or client settings change")
    if keys := differing(old.settings, new.settings):
        yield Change(f"other settings change: {codes(keys)}")
    yield from new.events


def _identity(old: SpokeState, new: SpokeState) -> Iterator[Change]:
    def differs(stamp: str) -> bool:
        before, after = old.facts.get(stamp), new.facts.get(stamp)
        return known(before) and known(after) and before != after

    both_named = known(old.secret_name) and known(new.secret_name) and not new.keeps_secret_name
    if both_named and old.secret_name != new.secret_name:
        names = f"{code(old.secret_name)} is replaced by {code(new.secret_name)}"
        yield Change(f"its hub Secret {names}, which deletes its generated Applications", Danger.REPLACED)
    same_server = known(new.facts.get(stamps.SERVER)) and not differs(stamps.SERVER)
    if old.cluster != new.cluster and old.cluster and new.cluster:
        route = f"{code(new.cluster)} in place of {code(old.cluster)}"
        if old.in_cloud and new.in_cloud:
            yield Change(f"is replaced by another cluster: {route}", Danger.REPLACED)
        elif same_server or differs(stamps.SERVER):
            yield Change(f"Pulumi reaches it through {route}")
        else:
            yield Change(f"Pulumi reaches it through {route}, which may be another cluster", Danger.REPLACED)
    own_cas = all(side.facts.get(stamps.TLS) not in ("insecure", "system") for side in (old, new))
    if differs(stamps.SERVER) and differs(stamps.TLS) and own_cas:
        yield Change("gets another address and another CA, so it may be another cluster", Danger.REPLACED)


def _shown(stamp: str, value: Any) -> str:
    return code(urls.redact(value) if known(value) and stamp in (stamps.SERVER, stamps.PROXY) else value)


def _facts(old: SpokeState, new: SpokeState) -> Iterator[Change]:
    if new.facts.get(stamps.NAME) is UNKNOWN and new.previewed:
        yield Change("its registration is not known until `up`, so it may change")
        return
    for stamp, what in _FACTS.items():
        before, after = old.facts.get(stamp), new.facts.get(stamp)
        if before == after:
            continue
        if before is None:
            yield Change(f"{what} is set to {_shown(stamp, after)}")
        elif after is None:
            yield Change(f"{what} is cleared; it was {_shown(stamp, before)}")
        else:
            yield Change(f"{what} changes from {_shown(stamp, before)} to {_shown(stamp, after)}")


def _tls(before: Any, after: Any) -> Iterator[Change]:
    def trust(value: Any) -> str:
        return "the public CAs" if value == "system" else code(value)

    if before == after or after is None:
        return
    if after == "insecure":
        yield _INSECURE
    elif before == "insecure":
        yield Change(f"TLS checks are switched on, against {trust(after)}")
    elif known(before) or known(after):
        yield Change(f"its CA changes from {trust(before or UNKNOWN)} to {trust(after)}")


def _access(old: SpokeState, new: SpokeState) -> Iterator[Change]:
    gained, lost = rights.beyond(new.rights, old.rights), rights.beyond(old.rights, new.rights)
    yield from (Change(f"the hub gains {phrase}", Danger.RIGHTS) for phrase in gained)
    yield from (Change(f"the hub loses {phrase}") for phrase in lost)
    before, after = old.facts.get(stamps.SCOPE), new.facts.get(stamps.SCOPE)
    if known(before) and known(after) and before != after:
        had, has = (set(scope.replace(" ", ",").split(",")) for scope in (before, after))
        # Where the rights can be seen, they are the danger.
        wider = "*" not in had and has - had and not gained
        text = f"Argo CD manages {_scope(has)}, where it managed {_scope(had)}"
        yield Change(text, Danger.RIGHTS if wider else None)


def _scope(parts: set[str]) -> str:
    if "*" in parts:
        return "the whole cluster"
    extra = " and cluster-scoped objects" if _CLUSTER_RESOURCES in parts else ""
    return codes(sorted(parts - {_CLUSTER_RESOURCES})) + extra


def _allow_list(old: Any, new: Any) -> Iterator[Change]:
    if new is UNKNOWN or old is UNKNOWN:
        if old != new:
            text = "its allow-list entries are not known until `up`"
            at_risk = known(old) and old
            yield Change(f"{text}, so {codes(old)} may go", Danger.ALLOW_LIST) if at_risk else Change(text)
        return
    if entries := [entry for entry in new if entry not in old]:
        yield Change(f"its allow-list gains {codes(entries)}")
    if entries := [entry for entry in old if entry not in new]:
        covered = " (a wider entry still admits it)" if all(_covered(new, e) for e in entries) else ""
        yield Change(f"its allow-list loses {codes(entries)}{covered}", Danger.ALLOW_LIST)


def _covered(entries: list[str], entry: str) -> bool:
    try:
        return cidrs.covers(entries, entry)
    except ValueError:  # A NAT that a file names, whose addresses only the cloud knows.
        return False


def _labels(old: Any, new: Any) -> Iterator[Change]:
    if not (known(old) and known(new)):
        if old != new:
            yield Change("its labels are not known until `up`, so it may leave ApplicationSets")
        return
    for key in differing(old, new):
        if key not in old:
            yield Change(f"label {code(key)} is set to {code(new[key])}")
        elif key not in new:
            yield Change(f"label {code(key)} is removed; it was {code(old[key])}")
        else:
            yield Change(f"label {code(key)} changes from {code(old[key])} to {code(new[key])}")


def deployments(
    old: SpokeState | None, new: SpokeState | None, revised: Iterable[Revised], elsewhere: Elsewhere
) -> Iterator[Change]:
    """The ApplicationSets that a spoke leaves or joins, by a change to it or to them."""
    if any(side and not known(side.labels) for side in (old, new)):
        return

    def application(name: str, spec: Spec | None, spoke: SpokeState | None) -> str | None:
        if spec and spoke and spoke.registered and sets.selects(name, spec, spoke):
            return sets.application_name(spec, spoke)
        return None

    for name, before, after in revised:
        had, has = application(name, before, old), application(name, after, new)
        if had is None and has is not None:
            yield Change(f"joins ApplicationSet {code(name)}")
        elif old and before and had is not None and (had != has or (new and sets.renames(before, old, new))):
            gone = elsewhere.made_by(name, old) or [had]
            what = (
                f"Application {code(gone[0])} is" if len(gone) == 1 else f"Applications {codes(gone, 20)} are"
            )
            how = "leaves" if has is None else "gets another name in"
            text = f"{what} deleted, and the workloads {_fate(before, after)}"
            yield Change(f"{how} ApplicationSet {code(name)}: {text}", Danger.APPLICATIONS)


def _fate(before: Spec, after: Spec | None) -> str:
    """The Application's finalizer decides, and a set that is applied first may just have given it one."""
    if not sets.keeps_workloads(before):
        return "**are deleted too**"
    return "stay, unmanaged" if after is None or sets.keeps_workloads(after) else "**may be deleted too**"
