"""Pulumi components that declare an Argo CD hub and its spokes.

Names load on first use, from the list in `__init__.pyi`, so that the command line never imports Pulumi.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
