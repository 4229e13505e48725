"""Every flag that takes a list splits it in one way."""

import pytest

from elam_cvx.cli.lists import split_list


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        (["a,b", " c ,"], ["a", "b", "c"]),
        ([r"a\,b,c\d"], ["a,b", r"c\d"]),
        (["MaxShare(0.4, ('a', 'b')),Total(1)"], ["MaxShare(0.4, ('a', 'b'))", "Total(1)"]),
        (["own.py:loss,hinge"], ["own.py:loss", "hinge"]),
        (["size (m,b"], ["size (m", "b"]),
    ],
)
def test_commas_separate_except_in_a_call_or_after_a_backslash(words, parts):
    assert split_list(words) == parts
