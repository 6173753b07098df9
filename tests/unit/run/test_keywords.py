"""The expression of -k."""

from _pytest.mark.expression import Expression
from hypothesis import example, given
from hypothesis import strategies as st

from ci_tool.base.errors import UsageError
from ci_tool.run.keywords import check_expression

TOKENS = ["and", "or", "not", " (", ")", "rope", "a.py::test_b[bf16-1]", "é", "android", "'", "!", ","]


def raises(function, text):
    try:
        function(text)
    except Exception as error:  # pytest's own class differs between its versions
        return error
    return None


@given(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=6).map(" ".join))
@example("not (rope or not not android) and é")
@example("rope) or (android")
@example("rope android")
def test_an_expression_is_refused_just_if_pytest_refuses_it(text):
    ours = raises(check_expression, text)
    assert isinstance(ours, UsageError) == bool(raises(Expression.compile, text))
