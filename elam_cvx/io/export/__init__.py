"""A blend of two classes as code that needs nothing of ours: SQL, or a Python function."""
