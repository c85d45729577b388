"""Edit a time map, as the review page does. Pass the result to ``report.decide`` to save it.

Each function returns a new time map. A *segment* is the interval between two breaks, which the
page calls a stretch: segment ``i`` ends at break ``i``.
"""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that ``ultrasync apply`` loads
# neither torch nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
