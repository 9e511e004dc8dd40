"""Tables of log-potentials, the discrimination function and its difference algebra, and the decisions that it gives."""
