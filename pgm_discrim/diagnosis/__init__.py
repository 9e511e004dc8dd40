"""``Diagnosis``: several faults, tests with prices and errors with costs, with its plans and its report."""
