"""The ZIP archive of XML parts that XLSX and DOCX files are."""

import io
import posixpath
import zipfile
from xml.etree.ElementTree import Element, fromstring

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE

SIGNATURE = b"PK\x03\x04"


class Package:
    def __init__(self, data: bytes, limit: int) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in self._archive.infolist()}
        # Pictures and attachments are never unpacked.
        read = [part for name, part in self._parts.items() if not {"media", "embeddings"} & set(name.split("/"))]
        self._limit = limit
        self._check(sum(part.file_size for part in read))
        self.main = next(name for kind, name in self.links("").values() if kind == "officeDocument")

    def read(self, name: str) -> bytes:
        part = self._parts[name.lower()]
        self._check(part.file_size)
        with self._archive.open(part) as file:
            return file.read(part.file_size + 1)

    def tree(self, name: str) -> Element:
        """Without namespaces, which differ between the strict and the usual form of the standard."""
        root = fromstring(self.read(name))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        return root

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that this one refers to, by the link's ID."""
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        return {
            link.attrib["Id"]: (
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in (self.tree(listing) if listing.lower() in self._parts else ())
        }

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise InputError(f"It is over the limit of {self._limit // MEGABYTE} MB unpacked. Use a part of it.")
