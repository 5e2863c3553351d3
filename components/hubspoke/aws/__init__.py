"""Components for AWS. They need the `aws` extra."""

from hubspoke import extras

__getattr__, __dir__, __all__ = extras.attach(__name__, __file__)
