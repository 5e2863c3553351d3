"""`hubspoke check` on a fleet of several stack files."""

from pathlib import Path

import pytest

from tests.review.helpers import application, hubspoke, managed, project, supplied, write_stack

GKE = {"gke": {"project": "shop-prod", "location": "europe-west1", "name": "eu"}, "allowList": False}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (
            {"a": supplied()},
            {"b": supplied(server="https://VENDOR.example:443/")},
            "'one/a' has the same `server`",
        ),
        ({"a": supplied()}, {"b": supplied("other", name="a")}, "'one/a' has the same `name`"),
        ({"a": supplied()}, {"b": supplied("x", secretName="hubspoke-cluster-a")}, "the same `secretName`"),
        ({"a": supplied()}, {"a": supplied("other", name="b")}, "stack 'one' has a spoke with this key"),
        ({"a": managed()}, {"b": managed()}, "'one/a' is the same cluster"),
        ({"a": GKE}, {"b": GKE}, "'one/a' is the same cluster"),
    ],
)
def test_a_duplicate_across_stacks_is_an_error_only_on_one_hub(tmp_path, first, second, cause):
    write_stack(tmp_path, "one", first)
    file = write_stack(tmp_path, "two", second)
    ran = hubspoke("check", tmp_path)
    [error] = [line for line in ran.stdout.splitlines() if ": error: " in line]
    assert ran.code == 1 and cause in error and error.removeprefix(f"{file}:")[0].isdigit()
    assert hubspoke("check", file).code == 0
    for elsewhere in ({"name": "other"}, {"namespace": "other"}, {"context": "other"}):
        write_stack(tmp_path, "two", second, hub=elsewhere)
        assert hubspoke("check", tmp_path).code == 0


def test_only_one_stack_declares_each_hub_wide_object(tmp_path):
    for stack in ("one", "two"):
        write_stack(tmp_path, stack, hub={"install": {}}, applications={"shop": application({})})
    errors = hubspoke("check", tmp_path, "--json").json["stacks"][1]["problems"]
    assert {problem["path"] for problem in errors if "stack 'one' declares this too" in problem["cause"]} == {
        "hubspoke:hub.install",
        "hubspoke:applications.shop",
    }


def test_a_second_stack_that_makes_the_hubs_nat_or_identity_is_warned(tmp_path):
    def warned(nat, identity):
        nat |= {"project": "hub-prod", "region": "europe-west1"}
        hub = {"egress": {"gcpNat": nat}, "identity": {"gcp": identity}}
        for stack in ("one", "two"):
            write_stack(tmp_path, stack, hub=hub)
        problems = hubspoke("check", tmp_path, "--json").json["stacks"][1]["problems"]
        return {problem["path"] for problem in problems if problem["severity"] == "warning"}

    assert warned({"network": "vpc"}, {"project": "hub-prod"}) == {
        "hubspoke:hub.egress.gcpNat",
        "hubspoke:hub.identity.gcp",
    }
    assert not warned({"router": "r", "name": "n"}, {"serviceAccount": "a@hub-prod.iam.gserviceaccount.com"})


def test_a_project_stands_for_its_own_stack_files(tmp_path, monkeypatch):
    stacks = project(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert hubspoke("check").code == 2
    file = write_stack(stacks, "prod", {"a": managed()})
    (stacks / "Pulumi.other.yaml").write_text("config: {aws:region: eu-west-1}")
    (stacks / "Pulumi.prod.deploy.yaml").write_text("settings: 'hubspoke:'")
    assert [stack["stack"] for stack in hubspoke("check", "--json").json["stacks"]] == ["prod"]
    assert set(hubspoke("check", file, "--json").json) == {"ok", "problems", "fleet"}
    assert hubspoke("check", file, stacks, ".").code == 0, "a file named twice is not its own duplicate"


def test_a_file_that_cannot_be_read_is_not_passed_over(tmp_path):
    write_stack(tmp_path, "one")
    (tmp_path / "Pulumi.two.yaml").write_bytes("# Köln".encode("latin-1"))
    ran = hubspoke("check", tmp_path)
    assert ran.code == 1 and "not UTF-8" in ran.stdout


def test_the_example_is_one_fleet():
    example = Path(__file__).parents[2] / "examples" / "large-fleet"
    ran = hubspoke("check", example)
    assert (ran.code, ran.stdout.splitlines()[-1]) == (0, "3 stacks: 5 spokes, 0 errors")
    assert "5 spokes in 3 stacks" in hubspoke("graph", example).stdout
