"""Every public component can be served to other languages, and says what its arguments mean."""

import inspect

import pulumi
import pytest
from pulumi.provider.experimental.analyzer import Analyzer

import hubspoke
from scripts.reference import argument_docs, components

COMPONENTS = components()


def test_each_package_has_components():
    assert {component.__module__.split(".")[1] for component in COMPONENTS} == {
        *("core", "spoke", "fleet", "hub", "gcp", "aws")
    }
    assert hubspoke.Spoke in COMPONENTS


@pytest.mark.parametrize("component", COMPONENTS, ids=lambda component: component.__name__)
def test_pulumi_builds_a_schema_from_it(component):
    assert issubclass(component, pulumi.ComponentResource)
    assert list(inspect.signature(component).parameters)[:3] == ["name", "args", "opts"]
    assert component.pulumi_type == f"hubspoke:index:{component.__name__}"
    shape = inspect.get_annotations(component.__init__)["args"]
    definition = Analyzer("hubspoke").analyze_component(component)
    assert set(definition.inputs_mapping.values()) == set(shape.__annotations__)
    assert set(argument_docs(shape)) == set(shape.__annotations__)
