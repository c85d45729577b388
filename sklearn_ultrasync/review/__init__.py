"""A web page, served on loopback only, for playing recordings and deciding on their offsets."""

from ._review import Review
from ._server import serve

__all__ = ["Review", "serve"]
