"""How much work a backend may hold right now."""

from yourturn.core.window.gauge import Load
from yourturn.core.window.window import Window

__all__ = ["Load", "Window"]
