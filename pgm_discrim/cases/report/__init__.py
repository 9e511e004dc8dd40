"""``case_report``: the report on one row."""
