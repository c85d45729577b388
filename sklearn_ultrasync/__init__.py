"""Synchronise ultrasound tongue video with speech audio, and classify tongue gestures."""

import lazy_loader

from .migration import install_pickle_migration

__version__ = "0.4.0"

install_pickle_migration()

# The names are listed in __init__.pyi and imported on first use, so that the command line
# can answer --help without loading torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
