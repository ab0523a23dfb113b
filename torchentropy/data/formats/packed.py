"""Which member of a zip file is its recording."""

import re
import zipfile

from torchentropy.common.wording import MANY, listing
from torchentropy.data.sources.folders import is_clutter, is_document

_METADATA = re.compile(
    r"(^|/)(meta(data)?|info|device|settings|config\w*|annotations?|summary)(/|\.\w+$)", re.I
)
# A member of this size with hardly a row of numbers describes the recording, whatever its name.
_SMALL, _FEWEST_ROWS = 1 << 14, 8
_ROW = re.compile(rb"^\W*\d", re.M)


def only_member(archive: zipfile.ZipFile) -> tuple[str, list[str]]:
    """Return the name of a zip file's recording, and those of the tables of metadata beside it."""
    if "[Content_Types].xml" in archive.namelist():
        raise ValueError("is a spreadsheet or other office document: save it as CSV")
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(map(is_clutter, member.filename.split("/")))
        and not is_document(member.filename.rpartition("/")[2])
    ]
    names = every = [member.filename for member in members]
    if len(members) > 1:
        names = [
            member.filename for member in members if not _is_metadata(archive, member)
        ] or every
    if len(names) != 1:
        raise ValueError(
            f"holds {len(names)} recordings, not member ({listing(names, MANY)}): unzip it"
        )
    return names[0], [name for name in every if name != names[0]]


def _is_metadata(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if member.file_size > _SMALL:
        return False
    content = archive.read(member)
    is_wordy = b"\0" not in content and len(_ROW.findall(content)) < _FEWEST_ROWS
    return is_wordy or _METADATA.search(member.filename) is not None
