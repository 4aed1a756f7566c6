import pytest

from rltrain.text.figures import figure


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-0.0015, "-0.0015"),
        (-0.0, "0.0"),
        (0.8567, "0.857"),
        (7.9, "7.9"),
        (500, "500.0"),
        (-71234.56, "-71234.6"),
        (3e-9, "3e-09"),
    ],
)
def test_a_figure_keeps_its_significant_digits(value, text):
    assert figure(value) == text
