"""Tells what each column of a plain CSV file holds, from its heading."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from mmikl.errors import InputError

# Each role's headings, without case or separators. Where a table has several, the first here is taken.
_HEADINGS = {
    "image": "image imagepath imagefile imagefilename imagename img imgpath imgname filename filepath file path "
    "photo picture imageid imgid",
    "point": "keypoint keypointname landmark landmarkname bodypart joint pointname point part "
    "keypointid landmarkid pointid",
    "class": "class classname labelname category categoryname species",
    "label": "label name",
    "instance": "instance instanceid individual objectid object animal personid person trackid track groupid group",
    "index": "index id no nr n",
    "visibility": "visibility visible vis v",
    "spacing": "pixelspacing spacing mmperpixel",
    "x": "x",
    "y": "y",
    "z": "z",
    "left": "xmin left bboxx boxx xtl",
    "top": "ymin top bboxy boxy ytl",
    "right": "xmax right xbr",
    "bottom": "ymax bottom ybr",
    "width": "bboxwidth bboxw boxwidth boxw width w",
    "height": "bboxheight bboxh boxheight boxh height h",
    "image width": "imagewidth imgwidth imagew imgw",
    "image height": "imageheight imgheight imageh imgh",
}
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_UNIT = re.compile(r"[ _]?[(\[]?(?<![a-z])(px|pixels?)[)\]]?$", re.IGNORECASE)
_AXIS = "(?P<axis>x|y|z|v|vis|visible|visibility)"
_WIDE = (
    re.compile(rf"(?P<name>.*[^ _.:-])[ _.:-]+{_AXIS}", re.IGNORECASE),
    re.compile(rf"{_AXIS}([ _.:-]+|(?=\d))(?P<name>.+)", re.IGNORECASE),
    re.compile(r"(?P<name>.*\d)(?P<axis>[xyzXYZ])"),
    re.compile(r"(?P<name>.*[a-z])(?P<axis>[XYZ])"),
)
_LONGEST_HEADING = 200
# What stands beside x and y, as in x_coord, and names no keypoint.
_ANY_POINT = re.compile(r"coord(inate)?s?|pos(ition)?|loc(ation)?|val(ue)?|axis|norm(ali[sz]ed)?|rel(ative)?")
_LENGTHS = {"mm", "cm", "um", "µm", "μm", "microns", "inch", "inches"}
_VIDEO_FRAMES = {"frame", "frameidx", "frameindex", "frameid", "framenumber", "frameno"}


@dataclass
class Columns:
    """A long table has the roles ``x`` and ``y``. A wide one has ``points``: columns by name and then by axis."""

    roles: dict[str, int] = field(default_factory=dict)
    points: dict[str, dict[str, int]] = field(default_factory=dict)
    #: How to say that the columns which were taken for a box are points, where they could be.
    if_points: str = ""
    #: Whether ``left`` and ``top`` hold the centre of the box.
    centred: bool = False
    #: The columns of a width and a height that are not the box's own, and may be the image's.
    maybe_size: tuple[int, int] | None = None
    #: The column of tracks, which may have the role ``instance`` too.
    track: int | None = None

    def has(self, *roles: str) -> bool:
        return all(role in self.roles for role in roles)

    @property
    def boxed(self) -> bool:
        return self.has("left", "top", "right", "bottom") or self.has("left", "top", "width", "height")

    @property
    def used(self) -> set[int]:
        return {*self.roles.values(), *(column for axes in self.points.values() for column in axes.values())}


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def columns_of(header: list[str]) -> Columns:
    headings = [heading if _key(heading) in _ROLES else _UNIT.sub("", heading[:_LONGEST_HEADING]) for heading in header]
    keys = [_key(heading) for heading in headings]
    columns = Columns(track=next((keys.index(key) for key in ("trackid", "track") if key in keys), None))
    for key, role in _ROLES.items():
        if key in keys:
            columns.roles.setdefault(role, keys.index(key))
    if not keys[0]:
        columns.roles.setdefault("index", 0)  # as ImageJ and pandas write it
    spellings: dict[str, str] = {}
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for column, heading in enumerate(headings):
        match = next(filter(None, (pattern.fullmatch(heading) for pattern in _WIDE)), None)
        if match and keys[column] not in _ROLES:
            name, axis = match["name"], match["axis"][0].lower()
            first = spellings.setdefault(name.lower(), name)
            found[name if axis in found[first] else first].setdefault(axis, column)  # N and n may be two landmarks
    columns.points = {name: axes for name, axes in found.items() if "x" in axes or "y" in axes}
    _find_long_axes(columns)
    _find_box(columns, imagej="bx" in keys)
    return columns


def _find_long_axes(columns: Columns) -> None:
    """A lone pair such as ``x_coord, y_coord`` is no keypoint called 'coord'."""
    named = {name: axes for name, axes in columns.points.items() if _key(name) not in _LENGTHS}
    if named or columns.has("x", "y"):
        columns.points = named
    if len(named) == 1 and not columns.has("x", "y"):
        ((name, axes),) = named.items()
        centre = _key(name) in ("center", "centre", "c") and columns.has("width", "height") and not columns.boxed
        if axes.keys() >= {"x", "y"} and (centre or columns.has("point") or _ANY_POINT.fullmatch(_key(name))):
            columns.roles |= {"visibility" if axis == "v" else axis: column for axis, column in axes.items()}
            columns.points, columns.centred = {}, centre


def video_frames_in(header: list[str]) -> bool:
    return any(_key(heading) in _VIDEO_FRAMES for heading in header)


def _find_box(columns: Columns, imagej: bool) -> None:
    """Headings that mean a box only in some company."""
    roles, points = columns.roles, columns.points
    sized = columns.has("x", "y", "width", "height") and roles["width"] > roles["x"]  # one ahead of x is the image's
    if sized and not (columns.boxed or columns.has("point") or imagej):
        roles["left"], roles["top"] = roles.pop("x"), roles.pop("y")
        columns.if_points = "head their names 'keypoint'"
    else:
        columns.centred = False
    corners = points.keys() == {"1", "2"} and all(axes.keys() == {"x", "y"} for axes in points.values())
    if corners and not columns.boxed and (columns.has("class") or columns.has("label")):
        first, second = points.pop("1"), points.pop("2")
        roles |= dict(left=first["x"], top=first["y"], right=second["x"], bottom=second["y"])
        columns.if_points = "head them 'a_x,a_y,b_x,b_y'"
    sides = ("left", "top", "right", "bottom", "width", "height")
    its_own = columns.boxed and not columns.has("right", "bottom")
    if columns.has("width", "height") and not its_own and not imagej:
        columns.maybe_size = roles["width"], roles["height"]
    for role in sides if not columns.boxed else sides[4:] if columns.has("right", "bottom") else sides[2:4]:
        roles.pop(role, None)


def is_plain_header(header: list[str]) -> bool:
    columns = columns_of(header)
    return columns.has("x", "y") or columns.boxed or any({"x", "y"} <= axes.keys() for axes in columns.points.values())


def checked_columns(header: list[str], where: str) -> Columns:
    columns = columns_of(header)
    if columns.has("x", "y") and not columns.has("point") and any(len(axes) > 1 for axes in columns.points.values()):
        del columns.roles["x"], columns.roles["y"]
    if columns.has("x", "y"):
        columns.points = {}
    else:
        columns.roles = {
            role: at for role, at in columns.roles.items() if role not in ("x", "y", "point", "visibility")
        }
    if columns.has("z") or any("z" in axes for axes in columns.points.values()):
        raise InputError(f"{where} has 3D points. If x and y are pixels of an image, remove the z column.")
    for name, axes in columns.points.items():
        if _key(name) in _LENGTHS:
            raise InputError(f"{where} has coordinates in {_key(name)}. Give them in pixels of the image.")
        if not {"x", "y"} <= axes.keys():
            raise InputError(f"{where} has a column for only one of the x and y of {name!r}. Add or remove one.")
    for column in sorted(columns.used):
        if header[column] and header.count(header[column]) > 1:
            raise InputError(f"{where} has two columns called {header[column]!r}. Rename or remove one.")
    return columns
