"""A self-contained HTML report with the labels, their explanations and the rules."""

from rulekb.views.report.page import write_report

__all__ = ["write_report"]
