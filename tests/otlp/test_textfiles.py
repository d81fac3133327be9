import pytest

from otel_toolcheck.errors import ToolcheckError
from otel_toolcheck.textfiles import read_text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, mark):
    (tmp_path / "f").write_bytes(f"{mark}name: café\r\nnext\r".encode(encoding))
    assert read_text(tmp_path / "f") == "name: café\nnext\n"


def test_errors_name_the_place(tmp_path):
    (tmp_path / "f").write_bytes("one\ncafé\n".encode("cp1252"))
    with pytest.raises(ToolcheckError, match="f:2: this is not valid UTF-8"):
        read_text(tmp_path / "f")
    with pytest.raises(ToolcheckError, match="missing: No such file"):
        read_text(tmp_path / "missing")
