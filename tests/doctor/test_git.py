"""Git credentials, as the real repo-server uses them."""

from hubspoke.argocd import repositories
from hubspoke.doctor.git import Git, check
from tests.doctor.planting import codes, secret, words
from tests.support import assert_absent

PASSWORD, STALE = "the-right-password", "the-stale-password"


def test_each_fault_of_a_credential(box, grow):
    garden, git = grow(components=("application-controller", "repo-server")), box.git()
    argocd = garden.argocd

    def add(name, kind, url, password=None, **more):
        login = {"username": "bot", "password": password} if password else {}
        argocd.cluster.apply(secret(name, argocd.namespace, kind, url=url, **login, **more))

    def findings(**options):
        return garden.examine(**options)["git"]

    for name in ("acme/app", "acme-labs/app", "private", "scoped"):
        git.commit({"readme": name}, name)
    git.require("acme/app", "bot", PASSWORD)
    git.require("private", "bot", PASSWORD)
    garden.register("edge")
    add("acme", "repo-creds", f"{git.base_url}/acme/", PASSWORD)
    add("app", "repository", git.url_of("acme/app"))
    add("labs", "repository", git.url_of("acme-labs/app"))
    add("private", "repository", git.url_of("private"), PASSWORD)
    assert findings().status == "healthy"
    assert {request.repository for request in git.requests} == {"acme/app", "acme-labs/app", "private"}
    assert set(codes(findings(read_only=True))) == {"not-checked"}

    git.requests.clear()
    add("acme", "repo-creds", f"{git.base_url}/acme", PASSWORD)
    add("other", "repo-creds", f"{git.base_url}/other/", PASSWORD)
    add("other-again", "repo-creds", f"{git.base_url}/OTHER/", STALE)
    add("private", "repository", git.url_of("private"), STALE)
    add("scoped", "repository", git.url_of("scoped"), PASSWORD, project="team")
    add("down", "repository", f"http://127.0.0.1:{box.port()}/down.git")
    add("inline", "repository", git.url_of("inline").replace("://", f"://bot:{STALE}@"))
    with argocd.cluster.watch("AppProject", argocd.namespace) as projects:
        result = findings()
    assert sorted(set(codes(result))) == [
        "git-duplicate",
        "git-overreach",
        "git-refused",
        "git-unreachable",
        "not-checked",
    ]
    assert f"it goes to '{git.url_of('acme-labs/app')}'" in words(result)
    assert "private.git' refuses the credential of the hub's Secret 'private'" in words(result)
    assert "acme-labs/app" not in {request.repository for request in git.requests}
    assert_absent([PASSWORD, STALE], repr([result, projects]))


def test_a_prefix_without_a_boundary_is_doubtful_before_anything_strays():
    template = repositories.Entry(
        repositories.TEMPLATE, "acme", "https://git.example/acme", has_credential=True
    )
    assert [(f.code, f.severity) for f in check(Git([template]))] == [("git-overreach", "warning")]
