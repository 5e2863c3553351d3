"""Runs a program under Pulumi's mocks, for refusals that need no engine."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pulumi
import pytest


class Echo(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs

    def call(self, args):
        return {}


def refusal_of(program):
    """The error that stops a preview."""

    def isolated():
        # Pulumi keeps a program's state in its event loop and context.
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *_: None)
        asyncio.set_event_loop(loop)
        with contextlib.closing(loop):
            pulumi.runtime.set_mocks(Echo(), project="hubspoke", stack="test", preview=True)
            try:
                pulumi.runtime.test(program)()
            finally:
                left = asyncio.all_tasks(loop)
                for task in left:
                    task.cancel()
                loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))

    with ThreadPoolExecutor(1) as thread, pytest.raises(pulumi.RunError) as error:
        thread.submit(isolated).result()
    return str(error.value)
