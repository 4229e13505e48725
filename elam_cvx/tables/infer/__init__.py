"""Every guess about users' files, as pure functions whose results cannot be changed.

Nothing here opens a file, warns or changes a table. A guess that the user should hear of carries
``notes``, and one that would be unsafe raises an error that names the flag which settles it.

Before a file's bytes can be split, the readers ask `layout` for the separator, the header and the
sheet, and `libsvm` for that format's dialect. `schema` then makes the file's `Schema`, with help
from `extra_rows` and `notation`. The other modules guess what also depends on flags, on other
files or on a saved model: which columns are ids, labels, scores and features.
"""
