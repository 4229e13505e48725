"""From the bytes of a file to pages of cells, of which a small file has one."""
