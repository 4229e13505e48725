"""A page of a table: its cells, its schema, and the conversion of cells to numbers."""
