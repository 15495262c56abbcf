from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font

from mmikl.core.console import collected_notes
from mmikl.core.fonts import font_for


def can_write(letter):
    return bool(FT2Font(findfont(FontProperties(family=["sans-serif"]))).get_char_index(ord(letter)))


def test_a_letter_that_the_usual_font_lacks_gets_another_font():
    """This one is in STIX, which comes with matplotlib. So the test needs no Chinese font."""
    letter = "\N{HIRAGANA LETTER NO}"
    with font_for(["cat", letter]):
        assert can_write(letter) and can_write("c")
    assert not can_write(letter)


def test_a_name_that_no_font_has_is_reported():
    with (
        collected_notes(quietly=True) as notes,
        font_for(["cat", "a\N{CUNEIFORM SIGN A}\N{CJK UNIFIED IDEOGRAPH-732B}"]),
    ):
        assert can_write("c")
    assert len(notes) == 1 and "No installed font" in notes[0] and "'cat'" not in notes[0]
