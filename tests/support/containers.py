"""Put files, given as a dict of paths and contents, in an archive or a folder."""

import io
import tarfile
import zipfile


def as_zip(files, _=None):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("empty")
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_folder(files, tmp_path):
    for name, content in files.items():
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_bytes(content)
    return tmp_path / "folder"


def as_tar(files, tmp_path):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.add(as_folder(files, tmp_path), ".")
    return stream.getvalue()
