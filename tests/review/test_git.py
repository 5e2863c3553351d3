"""`hubspoke diff --base`: finding each stack file's earlier self."""

import pytest

from tests.review.helpers import commit, git, hubspoke, managed, project, told, write_stack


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
        (["--base=--independent"], "cannot compare with"),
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


def changes(folder):
    return told(hubspoke("diff", folder, "--base", "main", "--json"))


def test_stack_files_are_followed_to_another_folder(tmp_path):
    stacks = project(tmp_path / "old")
    write_stack(stacks, "prod", {"a": managed("a"), "b": managed("b")})
    write_stack(stacks, "dropped", {"c": managed("c")})
    write_stack(project(tmp_path / "another"), "prod", {"d": managed("d")})
    commit(tmp_path)
    (stacks / "Pulumi.dropped.yaml").unlink()
    write_stack(stacks, "prod", {"a": managed("a")})
    lines = changes((tmp_path / "old").rename(tmp_path / "new"))
    assert set(lines) == {None, "b"} and lines["b"][0].startswith("[deregistered]")


def test_a_stack_file_that_is_a_link_is_read_through_it(tmp_path):
    target = write_stack(tmp_path / "shared", "prod", {"a": managed()})
    stacks = project(tmp_path / "infra")
    stacks.mkdir()
    (stacks / target.name).symlink_to(f"../../shared/{target.name}")
    commit(tmp_path)
    write_stack(tmp_path / "shared", "prod")
    assert changes(tmp_path / "infra")["a"][0].startswith("[deregistered]")
    assert hubspoke("affected", tmp_path / "infra", "--base", "main").stdout == "prod\n"


def test_deleting_the_file_that_installs_the_hub_is_a_danger(tmp_path):
    file = write_stack(project(tmp_path), "hub", hub={"install": {}})
    commit(tmp_path)
    file.unlink()
    assert changes(tmp_path)[None][0].startswith("[hub object removed] its file is deleted")


def test_mending_an_unreadable_file_is_not_a_move_to_another_hub(tmp_path):
    file = write_stack(project(tmp_path), "prod", {"a": managed()})
    text = file.read_text()
    file.write_text(text[:-5])
    commit(tmp_path)
    file.write_text(text)
    assert changes(tmp_path)[None] == ["its earlier file has errors, so this comparison may be incomplete"]


@pytest.mark.parametrize("command", ["diff", "affected"])
def test_a_broken_project_file_and_a_shallow_clone_say_what_to_mend(tmp_path, command):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    write_stack(project(origin), "prod")
    first = commit(origin)
    commit(origin)
    git(tmp_path, "clone", "--quiet", "--depth=1", origin.as_uri(), clone)
    ran = hubspoke(command, clone, "--base", first)
    assert ran.code == 2 and "fetch-depth: 0" in ran.stderr
    (origin / "Pulumi.yaml").write_text("name: [")
    ran = hubspoke(command, origin, "--base", first)
    assert ran.code == 2 and "Pulumi.yaml" in ran.stderr
