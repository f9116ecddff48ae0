"""Tables of numbers as people and instruments save them: CSV, text or xlsx."""

from mcgpu.tabular.table import Table, read_lines, read_table

__all__ = ["Table", "read_lines", "read_table"]
