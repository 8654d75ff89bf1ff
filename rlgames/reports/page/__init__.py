"""The HTML report. Each module makes plain data for the templates and their script."""
