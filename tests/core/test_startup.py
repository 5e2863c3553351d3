import asyncio
import gc
import subprocess
import sys

import pulumi
import pytest

from hubspoke.core import startup
from tests.spoke.mocked import refusal_of


def test_the_collector_runs_again_after_a_refusal():
    with pytest.raises(pulumi.RunError), startup.without_collection():
        raise pulumi.RunError("refused")
    assert gc.isenabled()


def test_a_parent_that_waits_for_the_rest_of_the_program_does_not_hold_it_up():
    def program():
        later = asyncio.get_event_loop().create_future()
        waiting = pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(later))
        startup.head_start([pulumi.ComponentResource("own:index:Parent", "p", None, waiting)], lambda: None)
        later.set_result([])
        raise pulumi.RunError("the program went on")

    assert refusal_of(program) == "the program went on"


def test_a_fleet_imports_no_kubernetes_types_before_its_head_start():
    code = "import sys, hubspoke.fleet; print('pulumi_kubernetes.core.v1.Secret' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
