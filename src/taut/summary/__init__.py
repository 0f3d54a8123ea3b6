"""A fitted model in words and tables. The report draws on these, and adds pictures."""

from taut.summary.entries import description
from taut.summary.plain import summary

__all__ = ["description", "summary"]
