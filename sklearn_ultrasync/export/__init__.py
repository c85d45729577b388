"""From a report to tables for analysis: tokens, their frames and images, videos and points."""

from ._export import export_tokens, make_token_table
from ._outputs import ExportSummary

__all__ = ["ExportSummary", "export_tokens", "make_token_table"]
