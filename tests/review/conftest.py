import pytest

from tests.review.helpers import hubspoke, write_stack


@pytest.fixture
def diff(tmp_path):
    """Each side is a stack's spokes, or `write_stack`'s arguments for each of several stacks."""

    def run(before, after, *options):
        for side, stacks in (("old", before), ("new", after)):
            for stack, sections in (stacks if "prod" in stacks else {"prod": {"spokes": stacks}}).items():
                write_stack(tmp_path / side, stack, **sections)
        return hubspoke("diff", tmp_path / "new", "--old", tmp_path / "old", *(options or ["--json"]))

    return run
