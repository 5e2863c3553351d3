from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from hubspoke.argocd import rbac
from hubspoke.review.rights import beyond

VERBS, GROUPS, RESOURCES, PLACES = ["get", "create"], ["", "apps"], ["pods", "jobs"], ["", "shop"]


def some(words):
    return st.lists(st.sampled_from([*words, "*"]), min_size=1, max_size=2)


RULE = st.fixed_dictionaries({"verbs": some(VERBS), "api_groups": some(GROUPS), "resources": some(RESOURCES)})
RIGHTS = st.dictionaries(st.sampled_from(PLACES), st.lists(RULE, max_size=3))


def allowed(rights):
    return {
        (place, *request)
        for place in PLACES
        for request in product(*([*words, "other"] for words in (VERBS, GROUPS, RESOURCES)))
        if rbac.allows([*rights.get(place, ()), *rights.get("", ())], *request)
    }


@given(RIGHTS, RIGHTS)
def test_a_gain_is_told_exactly_when_some_request_is_newly_allowed(old, new):
    assert bool(beyond(new, old)) == bool(allowed(new) - allowed(old))


def test_names_and_urls_count():
    secrets = {"verbs": ["get"], "api_groups": [""], "resources": ["secrets"]}
    one, two = ({"": [{**secrets, "resource_names": names}]} for names in (["a"], ["a", "b"]))
    assert beyond(two, one) == ["`get` on `secrets/b` in the whole cluster"]
    assert beyond({"": [secrets]}, two) and not beyond(two, {"": [secrets]})
    wide, narrow = ({"": [{"verbs": ["get"], "non_resource_urls": [url]}]} for url in ("/logs/*", "/logs/a"))
    assert beyond(wide, narrow) and not beyond(narrow, wide)
