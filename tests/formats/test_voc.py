import pytest
from standins import write_voc

from mmikl import InputError
from mmikl.annotations.locating import place_images
from mmikl.annotations.records import Box
from mmikl.formats.reading import read_labels


@pytest.mark.parametrize(("place", "count"), [("", 6), ("Annotations", 6), ("ImageSets/Main/test.txt", 2)])
def test_a_root_a_folder_and_a_list_are_read_with_their_images(tmp_path, place, count):
    placement = place_images(read_labels(write_voc(tmp_path) / place), None)
    labels, missing = placement.present, placement.missing
    assert (len(labels.images), missing, labels.categories) == (count, [], ("bird", "cat"))
    found = [(i.category, i.box, i.crowd) for i in labels.images[0].instances]
    assert found == [
        ("cat", Box(0, 4, 30, 36), False),
        ("bird", Box(40, 4, 30, 36), False),
        ("cat", Box(0, 44, 9, 6), True),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:90], "truncated"),
        (lambda text: text.replace("<xmin>41", "<xmin>"), "object 2: xmin"),
        (lambda text: text.replace("annotation>", "annotations>"), "not a VOC annotation"),
        (lambda text: '<!DOCTYPE a [<!ENTITY pet "cat">]>' + text, "not plain XML"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, change, message):
    file = write_voc(tmp_path) / "Annotations/3.xml"
    file.write_text(change(file.read_text()))
    with pytest.raises(InputError, match=f"3.xml.*{message}"):
        read_labels(tmp_path)
