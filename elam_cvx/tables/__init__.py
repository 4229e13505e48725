"""Users' tables: where the cells are, what they mean, and which columns have which role.

`page` has the immutable types, `infer` makes every guess, and `read` turns bytes into cells. The
modules beside them open files, apply the guesses, and write results.
"""
