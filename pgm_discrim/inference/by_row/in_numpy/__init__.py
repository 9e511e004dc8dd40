"""Stand-ins for the kernel on many rows, so that a first answer need not wait for the compiler."""
