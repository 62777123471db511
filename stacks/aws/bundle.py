"""The code of the functions, put together without Docker and cached by its content."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

import filelock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleet.shared.errors import UsageError
from fleet.shared.folders import cache_directory

PYTHON = "3.14"

# Lambda brings boto3.
_LIBRARIES = ("httpx2", "pydantic", "PyYAML")
_SOURCES = (
    "charts",
    "clouds",
    "fleet",
    "validation",
    "stacks/__init__.py",
    "stacks/aws/__init__.py",
    "stacks/aws/function",
)
_ROOT = Path(__file__).parents[2]
_PLATFORMS = ("manylinux_2_34_x86_64", "manylinux_2_28_x86_64", "manylinux2014_x86_64")
_MARKERS = {
    "python_version": PYTHON,
    "python_full_version": f"{PYTHON}.0",
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "extra": "",
}
_KEPT = 8
_RECEIPT = ".receipt"


def function_bundle() -> Path:
    """Return the bundle's folder, which is named for its content. Only new libraries need the package index."""
    pins, sources = library_pins(), dict(_sources())
    libraries_key = _key([PYTHON.encode(), *(pin.encode() for pin in pins)])
    bundle_key = _key([libraries_key.encode(), *(part for name in sources for part in (name.encode(), sources[name]))])
    cache = cache_directory() / "functions"

    def fill(folder: Path) -> None:
        libraries = _cached(cache / f"libraries-{libraries_key}", lambda target: _install(pins, target))
        libraries.touch()
        shutil.copytree(libraries, folder)
        for name, content in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        # Lambda reads the files as another user, whatever the umask was here.
        for path in folder.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)

    try:
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache / ".lock"):
            bundle = _cached(cache / f"bundle-{bundle_key}", fill)
            bundle.touch()
            for old in sorted(cache.glob("bundle-*"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
                shutil.rmtree(old.replace(old.with_name(f".partial-{old.name}")))
    except OSError as error:
        raise UsageError(f"The functions cannot be bundled in {cache}: {error}. Set MUSTER_CACHE_DIR.") from None
    return bundle


def library_pins() -> list[str]:
    """The libraries and all that they need on Lambda, at the versions that are installed here."""
    versions: dict[str, str] = {}
    wanted = list(_LIBRARIES)
    while wanted:
        name = canonicalize_name(wanted.pop())
        if name not in versions:
            versions[name] = metadata.version(name)
            needs = map(Requirement, metadata.requires(name) or ())
            wanted += (need.name for need in needs if need.marker is None or need.marker.evaluate(_MARKERS))
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _sources() -> Iterator[tuple[str, bytes]]:
    for source in (_ROOT / name for name in _SOURCES):
        for path in sorted([source, *source.rglob("*")]):
            name = path.relative_to(_ROOT)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                yield name.as_posix(), path.read_bytes()


def _key(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:24]


def _cached(folder: Path, make: Callable[[Path], None]) -> Path:
    """Return the folder, after making it if it is absent or has been changed. It is never left half made."""
    receipt = folder / _RECEIPT
    if not (receipt.is_file() and receipt.read_bytes() == _digest(folder)):
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as workspace:
            new = Path(workspace, "new")
            make(new)
            (new / _RECEIPT).write_bytes(_digest(new))
            (new / _RECEIPT).chmod(0o644)
            if folder.exists():
                folder.rename(Path(workspace, "damaged"))
            new.rename(folder)
    return folder


def _digest(folder: Path) -> bytes:
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = (name for name in names if name != Path(_RECEIPT) and "__pycache__" not in name.parts)
    return _key([part for name in kept for part in (bytes(name), (folder / name).read_bytes())]).encode()


def _install(pins: list[str], target: Path) -> None:
    print("Fetching the libraries of the validation function. They are then cached.", file=sys.stderr)
    command = [
        *(sys.executable, "-P", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", f"--target={target}"),
        *("--no-deps", "--no-compile", "--only-binary=:all:", "--implementation=cp", f"--python-version={PYTHON}"),
        *(f"--platform={platform}" for platform in _PLATFORMS),
        *pins,
    ]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or ["it gave no reason"])[-1]
        raise UsageError(
            f"pip could not fetch the libraries of the validation function: {reason}\n"
            f"Give pip an index, or PIP_FIND_LINKS, with wheels for Python {PYTHON} on Linux x86-64: {' '.join(pins)}"
        )
    # Scripts and the lists that name them hold this machine's paths.
    shutil.rmtree(target / "bin", ignore_errors=True)
    for record in target.glob("*.dist-info/RECORD"):
        record.unlink()
