"""Simulated data with known truth, and real sets downloaded on demand.

Each real set is samples x genes in float32. ``uns["scale"]`` says what the values are, and
``uns["source"]`` names the study.
"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
