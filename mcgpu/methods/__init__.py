"""Ways to turn photons into answers: one tissue in full, or the reflectance of many."""

from mcgpu.methods.planning import METHODS, plan
from mcgpu.methods.plans import Plan, Task

__all__ = ["METHODS", "Plan", "Task", "plan"]
