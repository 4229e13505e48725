"""From the bytes of a file to pages of cells, of which a small file has one.

Bytes cannot be split before the separator, the header or LIBSVM's dialect is known, so the readers
ask `infer.layout` and `infer.libsvm` for those. They guess nothing themselves, and know no schema.
"""
