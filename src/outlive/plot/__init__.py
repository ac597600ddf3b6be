"""Figures. Each function draws on `ax`, or on new axes if there are none, and returns them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
