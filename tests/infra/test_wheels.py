"""Native libraries reach the bundle in a build that Lambda can load, from any machine."""

import zipfile
from importlib import metadata

import pytest

from glueshift.errors import InvalidInputError
from glueshift_cdk import wheels

MAC = "cp311-cp311-macosx_11_0_arm64"


def files(tag):
    content = {
        "fast.so": tag,
        "fast-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: fast\nVersion: 1.0\n",
        "fast-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    record = "fast-1.0.dist-info/RECORD"
    return content | {record: "".join(f"{name},,\n" for name in (*content, record))}


def installed(folder, tag):
    (folder / "fast-1.0.dist-info").mkdir(parents=True)
    for name, text in files(tag).items():
        (folder / name).write_text(text)
    return metadata.Distribution.at(folder / "fast-1.0.dist-info")


@pytest.fixture(params=["pip", "uv"])
def index(request, tmp_path, monkeypatch):
    """A folder of wheels, which is all that the installer may look at."""
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    settings = tmp_path / "uv.toml"
    settings.write_text(f"no-index = true\nno-cache = true\nfind-links = ['{folder}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("UV_OFFLINE", "1")
    if request.param == "uv":
        monkeypatch.setattr(wheels, "find_spec", lambda name: None)
    elif not wheels.find_spec("pip"):
        pytest.skip("This environment has no pip.")
    return folder


@pytest.mark.parametrize(
    ("tag", "python", "fits"),
    [
        ("cp311-cp311-manylinux2014_x86_64", "3.11", True),
        ("cp39-abi3-manylinux_2_24_x86_64", "3.11", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "3.11", False),
        ("cp312-cp312-manylinux_2_28_x86_64", "3.12", True),
        ("cp311-cp311-manylinux2014_aarch64", "3.11", False),
        ("cp311-cp311-linux_x86_64", "3.11", False),
        (MAC, "3.11", False),
    ],
)
def test_an_installed_build_is_used_only_if_the_runtime_can_load_it(tmp_path, tag, python, fits):
    assert wheels.runs_on_lambda(installed(tmp_path, tag), python) is fits


def test_another_machine_s_build_is_replaced_by_the_runtime_s(tmp_path, index):
    fitting = "cp311-cp311-manylinux_2_17_x86_64"
    for tag in (fitting, "cp311-cp311-manylinux_2_28_x86_64", MAC):
        with zipfile.ZipFile(index / f"fast-1.0-{tag}.whl", "w") as wheel:
            for name, text in files(tag).items():
                wheel.writestr(name, text)
    with wheels.built_for_lambda(installed(tmp_path / "site", MAC), "3.11") as library:
        assert [f.read_text() for f in library.files if f.suffix == ".so"] == [fitting]


def test_a_wheel_that_cannot_be_fetched_is_named(tmp_path, index):
    library = installed(tmp_path / "site", MAC)
    with (
        pytest.raises(InvalidInputError, match=r"fast==1\.0 does not run on Lambda.*glibc 2\.26"),
        wheels.built_for_lambda(library, "3.11"),
    ):
        pass
