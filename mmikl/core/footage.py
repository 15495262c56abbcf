"""What a model is run on: an image, a video, or a folder of either or both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.annotations.values import positive
from mmikl.core.console import note
from mmikl.core.images import is_video, pictures_below, with_checked_images
from mmikl.core.pixels import read_image
from mmikl.core.video import Picture, Video
from mmikl.errors import InputError


@dataclass(frozen=True)
class Footage:
    """``unreadable`` names the files that are left out, and grows if one fails when its turn comes."""

    source: Path
    stills: tuple[ImageRecord, ...]
    videos: tuple[Video, ...]
    unreadable: list[str]

    @property
    def folder(self) -> Path:
        """The one that the images' names start from."""
        return self.source if self.source.is_dir() else self.source.parent

    @property
    def length(self) -> int:
        """About how many images and frames there are."""
        return len(self.stills) + sum(video.length for video in self.videos)

    def decoded(self, stills: tuple[ImageRecord, ...]) -> Iterator[Picture]:
        for image in stills:
            try:
                pixels = read_image(image.path)
            except (InputError, OSError) as error:
                note(f"Leaving out {image.name}: {error}")
                self.unreadable.append(image.name)
            else:
                yield Picture(image, pixels)


def open_footage(source: Path, spacing: float | None = None, videos: bool = True) -> Footage:
    """Files that cannot be read are reported and left out, as long as one can.

    Args:
        spacing: That of the still images, in place of their own.
        videos: Whether a folder's videos count.
    """
    spacing = None if spacing is None else positive(spacing, "--spacing", str(source))
    if not source.exists():
        raise InputError(f"{source}: no such image, video or folder.")
    if source.is_file() and is_video(source):
        return Footage(source, (), (Video.open(source),), [])
    folder, files = (source.parent, [source]) if source.is_file() else (source, pictures_below(source, videos))
    if not files:
        raise InputError(f"{source} holds no images ({', '.join(IMAGE_SUFFIXES)}){' or videos' * videos}.")
    names = {file: file.relative_to(folder).as_posix() for file in files}
    stills = tuple(ImageRecord(name, file.absolute()) for file, name in names.items() if not is_video(file))
    opened, faults = [], []
    try:
        stills = with_checked_images(Labels(str(source), stills), skipping=True).images
    except InputError as error:
        stills, faults = (), [error]
    for file in filter(is_video, files):
        try:
            opened.append(Video.open(file, names[file]))
        except InputError as error:
            faults.append(error)
    if not stills and not opened:
        raise InputError(" ".join(map(str, faults))) from faults[0]
    for fault in faults:
        note(f"{fault} Going on without it.")
    sound = {each.name for each in stills} | {each.name for each in opened}
    stills = tuple(replace(image, spacing=spacing or image.spacing) for image in stills)
    return Footage(source, stills, tuple(opened), [name for name in names.values() if name not in sound])
