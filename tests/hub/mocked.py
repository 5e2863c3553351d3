"""Runs a program under Pulumi's mocks, with no cloud behind them."""

from functools import partial
from types import SimpleNamespace

from tests.aws import mocked

run = partial(mocked.run, SimpleNamespace(iam=None))
