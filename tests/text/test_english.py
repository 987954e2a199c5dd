"""English numbers and abbreviations are read as people say them, or not at all."""

import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import speechpack
from speechpack.core.errors import Fault
from speechpack.text.abbreviations import expand_abbreviations
from speechpack.text.english import english_numbers

READ = """
1,250 people = one thousand, two hundred fifty people | 1250 men = one thousand, two hundred fifty men
in 1250 = in twelve fifty | 1,000,000 = one million | 3.05 = three point zero five | .5 = point five
$2.5 million = two point five million dollars | $5m = five million dollars | $1.00 = one dollar | $.50 = fifty cents
£3.50 = three pounds, fifty pence | 20 € = twenty euros | a $5 bill = a five dollar bill | $20 dollars = twenty dollars
10:00 = ten o'clock | 10:05 pm = ten oh five p m | 10:00 o'clock = ten o'clock | 9 a.m. = nine a.m.
1/2 = one half | 1 1/2 cups = one and a half cups | 3/4 lb = three quarters of a pound | 2½ = two and a half
the 1990s = the nineteen nineties | the '90s = the nineties | 1900s = nineteen hundreds | his 30s = his thirties
-5°C = minus five degrees Celsius | 10-20% = ten to twenty percent | 1 kg = one kilogram | 5km = five kilometers
a 5 kg bag = a five kilogram bag | 5 ft. tall = five feet tall | It is 6 ft. = It is six feet. | #1 = number one
1914-1918 = nineteen fourteen to nineteen eighteen | July 4, 1776 = July fourth, seventeen seventy-six
4 July = the fourth of July | MP3 = MP three | COVID-19 = COVID-nineteen | 5 in the morning = five in the morning
into 2 cm cubes = into two centimeter cubes | two $5 tickets = two five dollar tickets
200 g flour = two hundred grams flour
1/2 past = half past | class of '99 = class of ninety-nine | '12 men' = 'twelve men' | Main St. It = Main street. It
3/4 cup = three quarters of a cup | 3/5 of it = three fifths of it | Jan. 5 = January fifth
a $100 for it = a hundred dollars for it | a 100 m race = a hundred meter race
it's 9:30 = it's nine thirty | John 3:16 = John three sixteen | 9:30 = nine thirty
5 Dec. = the fifth of December. | the 1/2 inch bolt = the half inch bolt
Baker St. then = Baker street then | at St. Paul's = at saint Paul's | Elm Dr. is = Elm drive is
Lt. Col. Ames = lieutenant colonel Ames | Ames & Co. sold = Ames and company sold | we met dr. ames = we met doctor ames
"""
REFUSED = """
007 | 1,2,3 | 3,5 | 1.2.3 | 12/25/2020 | 24/7 | on 3/4 | 555-1234 | won 3-2 | 5551234 | 20 000 | had 1250 soldiers | 30s
14:00 | 1:2 | 1:00:30 | a ratio of 1:10 | ¥500 | A$5 | $5/hour | the $5 fee | 5m | 5'10" | a 6" nail | 5 in. long | 11st
5 mm slices | Ann's $5 fee | a big new $5 fee | at 9.15 | a .45 pistol | Boeing 747 | 401(k) | $5 to $10 million
4/5 on the test | 3/4 stars | the col. Snow | No. 5 people came | My PIN is 4821 | Hills, CA 90210 | at 4512 Oak Street
on a 747 | Python 3.11 | iOS 17.10
F-150 | the 405 south | a $20. | Gen. Z | version 2.10 | mix it 1:10 | an Xbox 360
<5 | 4x4 | 3 - 2 | 10² | A380 | Main St. Station | Elm Dr. Smith | the St. was | ten ft. tall | Gen. 1 | Co. Cork
"""


def cases(table):
    return re.split(r" \| |\n", table.strip())


def spoken(text):
    return expand_abbreviations(english_numbers(text))


@pytest.mark.parametrize("case", cases(READ))
def test_it_is_read_as_it_is_said(case):
    written, said = case.split(" = ")
    assert spoken(written) == said
    assert speechpack.FrontEnd("tacotron2").decode(speechpack.FrontEnd("tacotron2").encode(written)) == said


@pytest.mark.parametrize("written", cases(REFUSED))
def test_two_readings_are_not_guessed(written):
    with pytest.raises(Fault, match="write it") as caught:
        spoken(written)
    assert caught.value.reason in ("unreadable_number", "unreadable_abbreviation")


def test_tacotron_keeps_upstreams_words_where_people_say_them():
    front_end = speechpack.FrontEnd("tacotron2-nvidia")
    ids = front_end.encode("Mrs. Ames paid $3.14 for 3.14 or 3.05 kg at 3.15 pm")
    assert front_end.decode(ids) == (
        "misess ames paid three dollars, fourteen cents for three point fourteen or three point zero five kilograms "
        "at three fifteen p m"
    )


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*"0125 $£.,:/-+'%½٣s", "000", "st", " kg", "am", "May ", "No.", "Dr. "])).map("".join))
def test_no_digit_is_left_and_nothing_crashes(text):
    with suppress(Fault):
        assert not re.search(r"[\d½]", spoken(text))
