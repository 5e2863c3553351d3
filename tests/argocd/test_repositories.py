import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubspoke.argocd import repositories
from hubspoke.argocd.repositories import REPOSITORY, TEMPLATE, Entry
from hubspoke.problems import Problems

words = st.text("ab-", min_size=1, max_size=3).map(lambda word: f"x{word}x")
hosts = st.sampled_from(["git.example", "git.example.org", "git.example:2660", "git.example:26600"])
places = st.tuples(hosts, st.lists(words, max_size=2))


def url(place):
    return "https://" + "/".join([place[0], *place[1]])


def template(prefix, name="t"):
    return Entry(TEMPLATE, name, prefix, has_credential=True)


def problems(*declared, others=()):
    at = Problems()
    repositories.check_together([(entry, at.key(entry.name)) for entry in declared], others)
    return "\n".join(map(str, at.found))


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        (" https://GitHub.com/Acme/Repo.git ", "https://github.com/acme/repo"),
        ("git@github.com:acme/repo.git", "git@github.com/acme/repo"),
        ("ssh://git@github.com/acme/repo", "git@github.com/acme/repo"),
        ("ssh://git@host:2222/repo.git", "git@host:2222/repo"),
        ("https://host/repo.git/", "https://host/repo.git/"),
        ("registry.example:5000/charts", "registry.example:5000/charts"),
        ("10.0.0.1:5000/charts", ""),
        ("https://host:port/repo", ""),
    ],
)
def test_normalisation(written, normal):
    assert repositories.normalize(written) == normal


@given(st.lists(places, min_size=1, max_size=5), places, words)
def test_a_repository_gets_the_deepest_folder_that_it_is_in_and_no_other(prefixes, folder, name):
    entries = [template(repositories.bounded(url(place)), repr(place)) for place in prefixes]
    around = [p for p in prefixes if p[0] == folder[0] and p[1] == folder[1][: len(p[1])]]
    found = repositories.credential_for(f"{url(folder)}/{name}.git", "", entries)
    assert (found and found.name) == (repr(max(around, key=lambda p: len(p[1]))) if around else None)


@given(places, words)
def test_a_prefix_without_its_slash_spills_and_with_it_does_not(place, more):
    prefix = url((place[0], [*place[1], "acme"]))
    assert repositories.spills(prefix, f"{prefix}{more}/repo")
    assert not repositories.spills(prefix, f"{prefix}/repo")
    assert not repositories.template_for(f"{prefix}{more}/repo", [template(repositories.bounded(prefix))])


@given(places, words, st.sampled_from([str, str.upper, lambda text: text + ".git"]))
def test_other_spellings_of_one_url_are_duplicates(place, name, respell):
    first = Entry(REPOSITORY, "first", f"{url(place)}/{name}")
    assert "same URL as in first" in problems(first, Entry(REPOSITORY, "second", respell(first.url)))
    assert not problems(first, Entry(REPOSITORY, "second", respell(first.url), project="shop"))


@given(st.text(max_size=30))
def test_no_text_breaks_matching(text):
    repositories.credential_for(text, "", [template(text), Entry(REPOSITORY, "r", text)])
    repositories.split(text)


def test_a_projects_entry_beats_the_shared_one_and_serves_no_other_project():
    address = "https://host/acme/repo"
    own, prefix = Entry(REPOSITORY, "own", address, "shop", True), template("https://host/")
    assert repositories.credential_for(address, "shop", [prefix, own]) is own
    assert repositories.credential_for(address, "other", [prefix, own]) is prefix


def test_a_public_repository_is_kept_from_a_prefix_whichever_came_first():
    public, prefix = Entry(REPOSITORY, "p", "https://host/acme/docs", public=True), template("https://host/")
    assert "p: this public repository would be sent" in problems(public, others=[prefix])
    assert "t.url: this credential would be sent to the public" in problems(prefix, others=[public])


def test_the_hubs_unbounded_prefix_is_noticed():
    entry = Entry(REPOSITORY, "labs", "https://host/acme-labs/repo")
    assert "end that prefix with '/'" in problems(entry, others=[template("https://host/acme")])


def test_a_prefix_does_not_cover_its_own_url():
    entry = Entry(REPOSITORY, "charts", "https://charts.example")
    assert "not the URL itself" in problems(entry, template("https://charts.example/"))
