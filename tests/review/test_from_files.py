"""`hubspoke diff` between two revisions of stack files, with no credential."""

import json
import re
import shutil

import pytest

from sandbox import Authority
from tests.review.helpers import (
    SECURE,
    application,
    commit,
    git,
    hubspoke,
    managed,
    project,
    supplied,
    told,
    write_stack,
)

GKE = {"gke": {"project": "shop-prod", "location": "europe-west1", "name": "eu"}}
NO_APPLICATIONS = "is deregistered: Argo CD stops managing it"


@pytest.fixture
def diff(tmp_path):
    """Each side is a stack's spokes, or `write_stack`'s arguments for each of several stacks."""

    def run(before, after, *options):
        for side, stacks in (("old", before), ("new", after)):
            for stack, sections in (stacks if "prod" in stacks else {"prod": {"spokes": stacks}}).items():
                write_stack(tmp_path / side, stack, **sections)
        return hubspoke("diff", tmp_path / "new", "--old", tmp_path / "old", *(options or ["--json"]))

    return run


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (
            supplied(),
            supplied("other"),
            ["its address changes from `https://vendor.example` to `https://other"],
        ),
        (supplied(), supplied(insecure=True), ["[TLS checks off] TLS checks are off"]),
        (supplied(insecure=True), supplied(), ["TLS checks are switched on, against the public CAs"]),
        (
            supplied(),
            supplied(bearerToken={"secure": "v1:next"}),
            ["its credential or client settings change"],
        ),
        (
            supplied(),
            supplied(secretName="other"),
            ["[replaced] its hub Secret `hubspoke-cluster-a` is replaced"],
        ),
        (
            supplied(),
            supplied(project="shop", shard=0),
            ["its project is set to `shop`", "its shard is set to `0`"],
        ),
        (supplied(), supplied(annotations={"note": "free text"}), ["its annotations change: `note`"]),
        (supplied(namespaces=["a"]), supplied(), ["[wider rights] Argo CD manages the whole cluster"]),
        (supplied(), supplied(namespaces=["a"]), ["Argo CD manages `a`, where it managed the whole cluster"]),
        (
            supplied(),
            {"server": "https://vendor.example", "execProviderConfig": {"command": "login"}},
            ["its authentication changes from `bearerToken` to `execProviderConfig`", "its credential"],
        ),
        (managed(), managed(token={"rotation": "b"}), ["its token is rotated"]),
        (managed(), managed(token={"maxAge": "30d"}), ["other settings change: `token.maxAge`"]),
        (managed(), managed("other"), ["[replaced] Pulumi reaches it through `context other`"]),
        (managed(), managed(retain=True), ["keeps its objects if it leaves this stack"]),
        (managed(), managed(access="read-only"), ["the hub loses every right in the whole cluster"]),
        (
            managed(access="read-only"),
            managed(access={"kinds": ["Deployment"]}),
            ["[wider rights] the hub gains `create`, `delete`, `patch`, `update` on `deployments.apps`"],
        ),
        (
            managed(namespaces=["a", "b"]),
            managed(namespaces=["b", "c"]),
            [
                "[wider rights] the hub gains every right in namespace `c`",
                "the hub loses every right in namespace `a`",
                "Argo CD manages `b`, `c`, where it managed `a`, `b`",
            ],
        ),
        (
            managed(labels={"a": "1", "b": "2"}),
            managed(labels={"b": "3", "c": "4"}),
            ["label `a` is removed", "label `b` changes from `2` to `3`", "label `c` is set to `4`"],
        ),
        (managed(namespaces=["a", "b"]), managed(namespaces=["b", "a"], access="admin"), []),
    ],
)
def test_each_change_is_told_in_plain_words(diff, before, after, expected):
    lines = told(diff({"a": before, "same": supplied("same")}, {"same": supplied("same"), "a": after}))
    assert set(lines) <= {"a"}
    assert [line[: len(start)] for line, start in zip(lines.get("a", []), expected, strict=True)] == expected


def test_a_new_spoke_is_no_danger_unless_it_skips_tls(diff):
    lines = told(diff({}, {"a": managed(labels={"env": "prod"}), "b": supplied(insecure=True)}))
    assert lines["a"] == [
        "is registered from `context edge`, with `token` authentication",
        "the hub gets every right in the whole cluster",
        "has labels `env=prod`",
    ]
    assert lines["b"][1].startswith("[TLS checks off]")


def test_a_new_address_with_a_new_ca_may_be_another_cluster(diff):
    before, after = supplied(caData=Authority().pem), supplied("other", caData=Authority().pem)
    assert told(diff({"a": before}, {"a": after}))["a"][0].startswith("[replaced]")
    [line] = told(diff({"a": before}, {"a": {**after, "server": before["server"]}}))["a"]
    assert line.startswith("its CA changes from `sha256:")


def test_a_rename_deregisters_unless_it_is_announced(diff):
    assert told(diff({"a": managed()}, {"b": managed()}))["a"] == [f"[deregistered] {NO_APPLICATIONS}"]
    assert told(diff({"a": managed()}, {"b": managed(formerKeys=["a"], name="a")})) == {
        "b": ["is renamed from `a`"]
    }


def test_dangers_fail_the_job_only_when_asked(diff):
    assert diff({"a": managed()}, {}).code == 0
    assert diff({"a": managed()}, {}, "--fail-on-danger").code == 1
    assert diff({"a": managed()}, {"a": managed(access="read-only")}, "--fail-on-danger").code == 0


def test_a_default_reaches_every_spoke_that_uses_it(diff):
    spokes = {"a": managed("a"), "b": managed("b", token={"rotation": "own"}), "c": supplied()}
    sides = [{"prod": {"spokes": spokes, "defaults": {"token": {"rotation": month}}}} for month in "xy"]
    assert list(told(diff(*sides))) == ["a"]


def test_a_range_that_leaves_the_egress_leaves_each_allow_list(diff):
    spokes = {"eu": GKE, "plain": managed()}
    sides = [
        {"prod": {"spokes": spokes, "hub": {"egress": {"cidrs": [cidr]}}}}
        for cidr in ("203.0.113.7", "203.0.113.8/32")
    ]
    assert told(diff(*sides)) == {
        None: ["the hub's settings change: `egress`"],
        "eu": [
            "its allow-list gains `203.0.113.8/32`",
            "[allow-list entry removed] its allow-list loses `203.0.113.7/32`",
        ],
    }


def test_another_hub_namespace_and_a_removed_application_are_dangers(diff):
    before = {"prod": {"applications": {"shop": application({})}}}
    lines = told(diff(before, {"prod": {"hub": {"namespace": "other"}}}))[None]
    assert [line.partition("]")[0] for line in lines[1:]] == ["[replaced", "[hub object removed"]


def fleet(spoke, **applications):
    return {"prod": {"applications": applications}, "prod.eu": {"spokes": spoke and {"a": spoke}}}


def test_a_label_takes_a_spoke_out_of_a_set_that_another_stack_declares(diff):
    sets = {
        "shop": application({"env": "prod"}, preserveResourcesOnDeletion=False),
        "logs": application({"env": "prod"}),
        "test": application({"env": "dev"}),
        "every": application({}),
    }
    before, after = (fleet(managed(name="Edge 1", labels={"env": env}), **sets) for env in ("prod", "dev"))
    assert told(diff(before, after))["a"][1:] == [
        "[Applications removed] leaves ApplicationSet `logs`: Application `logs-edge-1` is deleted, "
        "and the workloads stay, unmanaged",
        "[Applications removed] leaves ApplicationSet `shop`: Application `shop-edge-1` is deleted, "
        "and the workloads **are deleted too**",
        "joins ApplicationSet `test`",
    ]


def test_a_changed_selector_a_new_name_and_a_removal_take_applications_too(diff):
    spoke, shop = managed(labels={"env": "prod"}), application({"env": "prod"})
    for after in (
        fleet(spoke, shop=application({"env": "dev"})),
        fleet({**spoke, "name": "other"}, shop=shop),
        fleet(None, shop=shop),
    ):
        assert "Application `shop-a` is deleted" in told(diff(fleet(spoke, shop=shop), after))["a"][-1]


def test_sets_that_no_stack_declares_come_from_manifests(diff, tmp_path):
    clusters = {"clusters": {"selector": {"matchExpressions": [{"key": "addon", "operator": "Exists"}]}}}
    spec = {
        "generators": [{"matrix": {"generators": [{"list": {"elements": []}}, clusters]}}],
        "template": {"metadata": {"name": "{{ .part }}-{{name}}-{{metadata.labels.addon}}"}},
    }
    manifest = json.dumps({"kind": "ApplicationSet", "metadata": {"name": "addons"}, "spec": spec})
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps" / "sets.yaml").write_text(f"kind: ConfigMap\n---\n{manifest}\n")
    (tmp_path / "apps" / "chart.yaml").write_text("kind: ApplicationSet\n{{- if .Values.on }}\n")
    sides = {"a": managed(labels={"addon": "x"})}, {"a": managed()}
    assert "`--sets`" in diff(*sides).json["notes"][0]
    assert (
        "Application `{{ .part }}-a-x`" in told(diff(*sides, "--json", "--sets", tmp_path / "apps"))["a"][1]
    )


def moved(spoke, again):
    shop = {"applications": {"shop": application({})}}
    before = {"prod": {"spokes": {"a": spoke}, **shop}, "prod.us": {}}
    return before, {"prod": shop, "prod.us": {"spokes": again and {"a": again}}}


def test_a_move_is_safe_only_if_the_spoke_was_retained_before_it(diff):
    assert told(diff(*moved(managed(retain=True), managed()))) == {
        "a": ["moves here from stack `prod`, and keeps its hub Secret", "is no longer retained"]
    }
    assert told(diff(*moved(managed(retain=True), None))) == {
        "a": ["leaves this stack and stays registered, with all its objects"]
    }
    assert told(diff(*moved(managed(), managed(retain=True))))["a"][0].startswith("[moved without retain]")


def test_the_same_key_on_another_hub_is_no_move(diff):
    other = {"hub": {"context": "staging"}}
    before = {"prod": {"spokes": {"a": managed()}}, "staging": other}
    after = {"prod": {}, "staging": {**other, "spokes": {"a": managed()}}}
    assert told(diff(before, after))["a"][0] == f"[deregistered] {NO_APPLICATIONS}"


def test_no_credential_or_ciphertext_reaches_the_report(diff):
    def side(secret):
        plugin = {"command": "login", "args": [f"--x={secret}"], "env": {"X": secret}}
        spokes = {
            "a": supplied(bearerToken=secret, proxyUrl=f"http://me:{secret}@proxy.example"),
            "b": {"server": "https://b.example", "execProviderConfig": plugin, "annotations": {"x": secret}},
            "c": supplied("c", bearerToken={"secure": f"v1:{secret}"}, proxyUrl=SECURE, labels={"x": SECURE}),
        }
        return {"prod": {"spokes": spokes}}

    clean = {"prod": {"spokes": {"a": supplied(), "c": supplied("c")}}}
    for sides in ((side("hunter2"), side("hunter3")), (side("hunter2"), clean), (clean, side("hunter3"))):
        for options in (["--json"], ["--fail-on-danger"]):
            ran = diff(*sides, *options)
            assert ran.stdout and "hunter" not in ran.stdout + ran.stderr


def test_free_text_that_may_be_a_credential_is_told_by_its_key_alone(diff):
    def side(text):
        plugin = {"command": "login", "args": [text], "env": {"X": text}}
        return {
            "a": {"server": "https://a.example", "execProviderConfig": plugin, "annotations": {"x": text}}
        }

    assert told(diff(side("hunter2"), side("hunter3")))["a"] == [
        "its annotations change: `x`",
        "its credential or client settings change",
    ]


def test_a_file_with_errors_is_reported_and_never_read_as_a_removal(diff):
    ran = diff({"a": managed()}, {"a": {"namespaces": "shop"}})
    assert (ran.code, ran.json["changes"]) == (1, [])
    assert "expected a list" in ran.json["failures"][0]["text"]


def test_a_branch_is_compared_with_where_it_left_its_base(tmp_path):
    stacks = project(tmp_path / "infra")
    write_stack(stacks, "prod", {"a": managed("a")})
    write_stack(stacks, "old", {"b": managed("b")})
    commit(tmp_path)
    git(tmp_path, "branch", "change")
    write_stack(stacks, "prod", {"a": managed("a"), "later": managed("later")})
    commit(tmp_path)
    git(tmp_path, "switch", "--quiet", "change")
    write_stack(stacks, "prod", {"a": managed("a", access="read-only")})
    (stacks / "Pulumi.old.yaml").unlink()
    lines = told(hubspoke("diff", tmp_path / "infra", "--base", "main", "--json"))
    assert set(lines) == {None, "a"} and "its file is deleted, which removes nothing" in lines[None][0]
    assert set(told(hubspoke("diff", stacks / "Pulumi.prod.yaml", "--base", "main", "--json"))) == {"a"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no single thing to compare with"),
        (["--base", "absent"], "cannot compare with 'absent'"),
        (["--base=--output=x"], "cannot compare with"),
        (["--base", "main", "typo.yaml"], "'typo.yaml' cannot be read"),
        (["--preview", "absent.json"], "cannot be read"),
        (["--base", "main", "--live"], "has no kubeconfig file on this machine"),
    ],
)
def test_what_cannot_run_exits_2(tmp_path, monkeypatch, options, cause):
    write_stack(project(tmp_path), "prod")
    commit(tmp_path)
    monkeypatch.chdir(tmp_path)
    ran = hubspoke("diff", ".", *options)
    assert ran.code == 2 and cause in ran.stderr


def test_the_manuals_comment_and_diagram_are_what_the_commands_print(tmp_path, pytestconfig):
    example = pytestconfig.rootpath / "examples" / "large-fleet"
    manual = (pytestconfig.rootpath / "docs" / "pull-requests.md").read_text()
    assert sample_comment(example, tmp_path) in manual
    assert hubspoke("graph", example, "--markdown", "--group-by", "stack").stdout in manual


def sample_comment(example, folder):
    shutil.copytree(example / "stacks", folder, dirs_exist_ok=True)
    for stack, before, after in (
        ("eu", "{context: berlin}", "{context: berlin, labels: {role: lab}, token: {rotation: b}}"),
        ("us", ", namespaces: [monitoring, shop]", ""),
    ):
        file = folder / f"Pulumi.prod.{stack}.yaml"
        file.write_text(file.read_text().replace(before, after))
    comment = hubspoke("diff", folder, "--old", example).stdout
    body = comment.partition("\n\n")[2].partition("\n\n> ")[0]
    return "\n".join(f"> {line}".rstrip() for line in re.sub(r"(?m)^#+ (.*)", r"**\1**", body).splitlines())
