"""Every guess about files and their columns."""
