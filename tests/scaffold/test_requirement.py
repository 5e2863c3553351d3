import pytest
from packaging.requirements import Requirement

from hubspoke.scaffold.requirement import derive, installed
from tests.review.helpers import commit, git

VCS = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "line", "portable"),
    [
        (
            {"url": "https://me:hunter2@git.example/h.git", **VCS},
            "hubspoke @ git+https://git.example/h.git@abc",
            True,
        ),
        (
            {"url": "ssh://git@git.example/h.git", **VCS},
            "hubspoke @ git+ssh://git@git.example/h.git@abc",
            True,
        ),
        (
            {"url": "https://files.example/h.whl", "archive_info": {}},
            "hubspoke @ https://files.example/h.whl",
            True,
        ),
        ({"url": "file:///absent/hubspoke", "dir_info": {}}, "hubspoke @ file:///absent/hubspoke", False),
        ({}, "hubspoke==1.2", False),
    ],
)
def test_the_requirement_follows_how_hubspoke_was_installed(origin, line, portable):
    requirement = derive(origin, "1.2")
    assert (requirement.line, not requirement.caution) == (line, portable)


def test_a_clone_is_named_by_its_remote_only_while_that_has_the_same_code(tmp_path):
    origin = {"url": tmp_path.as_uri(), "dir_info": {"editable": True}}
    (tmp_path / "code.py").touch()
    revision = commit(tmp_path)
    git(tmp_path, "remote", "add", "origin", "git@git.example:acme/hubspoke.git")
    assert derive(origin, "1").caution, "not pushed"
    git(tmp_path, "update-ref", "refs/remotes/origin/main", revision)
    assert derive(origin, "1").line == f"hubspoke @ git+ssh://git@git.example/acme/hubspoke.git@{revision}"
    git(tmp_path, "remote", "set-url", "origin", "https://me:hunter2@git.example/hubspoke.git")
    assert derive(origin, "1").line == f"hubspoke @ git+https://git.example/hubspoke.git@{revision}"
    (tmp_path / "code.py").write_text("changed")
    assert derive(origin, "1").caution


def test_pip_can_read_this_installations_requirement():
    assert Requirement(installed().line).name == "hubspoke"
