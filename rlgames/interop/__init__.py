"""Bridges to other libraries and file formats."""
