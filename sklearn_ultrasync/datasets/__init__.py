"""Load recordings from disk, or simulate them."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that ``ultrasync apply`` loads
# neither torch nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
