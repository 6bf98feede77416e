"""Likelihood inference on genotype cohorts larger than memory."""

import importlib

import lazy_loader
import wrapt

from kinxr.version import __version__ as __version__

# The public names are listed in __init__.pyi and load on first use, so `--help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `ds.kin` must exist whether xarray is imported before kinxr or after it.
wrapt.register_post_import_hook(lambda _: importlib.import_module("kinxr.accessor"), "xarray")
