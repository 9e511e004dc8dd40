"""Domains, log tables, the discrimination function and its difference algebra."""
