"""The snapshot's types. They are a stored format: add fields with defaults, and never change or remove one."""

from typing import Literal

from msgspec import Struct, field

FORMAT = 1


class Fact(Struct, frozen=True, omit_defaults=True):
    """An observation. Defaults are left out of the JSON, so a default may never change."""


class PathEntry(Fact, frozen=True):
    """One folder of `sys.path`, and what put it there."""

    folder: str
    origin: Literal["cwd", "PYTHONPATH", "stdlib", "site", "user-site", "pth"]


class Interpreter(Fact, frozen=True):
    executable: str
    version: str
    prefix: str
    kind: Literal["venv", "conda", "system"]
    site_packages: str  # where an installer would put packages
    path: list[PathEntry]
    markers: dict[str, str]  # PEP 508
    tag: str  # of its extension modules, such as cp311
    bits: int = 64
    preloaded: list[str] = []  # modules that no file can shadow: built in, or imported at start-up
    externally_managed: bool = False
    writable: bool = True
    made_by_uv: bool = False
    conda_forge: bool = False  # a conda environment whose Python came from that channel
    conda_packages: list[str] = []


class Distribution(Fact, frozen=True):
    name: str  # canonical
    version: str
    location: str  # the `sys.path` folder that holds it
    metadata: str  # the name of its .dist-info or .egg-info there
    requires: list[str] = []
    requires_python: str = ""
    fault: str = ""  # why its metadata could not be read

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}".strip()


class Contents(Fact, frozen=True):
    """What a distribution installed, against what is on disk now."""

    installer: str = ""
    tags: list[str] = []
    modules: dict[str, str] = {}  # import name: its largest source file, by which a second copy is recognised
    lost: dict[str, str] = {}  # some of the files that are gone or ruined, the vital ones first: what happened
    lost_count: int = 0
    vital: bool = False  # a lost file is one that importing the package loads
    changed_count: int = 0  # files of another size than recorded: edited, stripped or overwritten


class Build(Fact, frozen=True):
    """How a framework was compiled, read from its installed files. Empty means that they do not say."""

    framework: str
    location: str
    folder: str
    cuda: bool | None = None
    cuda_version: str = ""
    cudnn_version: str = ""
    sonames: dict[str, str] = {}  # cudart: 10.0
    machine_code: list[str] = []  # compute capabilities
    ptx: list[str] = []
    toolkit_path: str = ""
    bounds: dict[str, str] = {}  # a profile's bound, by key: what these files really allow


class Loader(Fact, frozen=True):
    """What the target's dynamic loader says of itself."""

    system_folders: list[str]
    subfolders: list[str] = []  # tried inside every folder first, such as glibc-hwcaps/x86-64-v3
    tokens: dict[str, str] = {}  # the values of $LIB and $PLATFORM
    preload: list[str] = []  # /etc/ld.so.preload


class Host(Fact, frozen=True):
    system: str  # as `platform.system()`
    machine: str
    cwd: str
    name: str = ""
    kernel: str = ""
    libc: str = ""  # `glibc 2.36`, or `musl`
    libstdcxx: str = ""  # the newest GLIBCXX version of the system's copy
    cpu: str = ""
    cpu_flags: list[str] | None = None
    container: str = ""
    wsl: bool = False
    root: bool = False
    conda: str = ""  # the path of a conda client
    lock_files: list[str] = []


class Gpu(Fact, frozen=True):
    name: str
    uuid: str = ""
    capability: str = ""


class PciCard(Fact, frozen=True):
    address: str
    device: str
    driver: str = ""


class DriverAnswer(Fact, frozen=True):
    """What libcuda said in a child process that had the user's variables."""

    library: str = ""  # the real path of the file that loaded
    failure: Literal["", "hung", "crashed"] = ""
    detail: str = ""
    status: int | None = None  # of cuInit
    cuda_version: str = ""  # the newest CUDA that it runs
    gpus: list[Gpu] = []  # after CUDA_VISIBLE_DEVICES
    nvml_status: int | None = None


class Nvidia(Fact, frozen=True):
    module_version: str = ""
    driver_version: str = ""  # of the user-space part, from NVML or nvidia-smi
    nodes: dict[str, bool] = {}  # device node: whether this user may open it
    cards: list[PciCard] = []
    gpus: list[Gpu] = []  # all of them, whatever CUDA_VISIBLE_DEVICES says
    answer: DriverAnswer | None = None  # None: the driver was not asked


class LibraryFolder(Fact, frozen=True):
    """A folder that holds CUDA libraries."""

    folder: str
    kind: Literal["toolkit", "system", "conda", "pip", "other"]
    libraries: list[str]
    version: str = ""  # of CUDA, where the folder tells


class Elf(Fact, frozen=True):
    """What the loader reads of a file. With a `fault`, the rest may be missing."""

    fault: str = ""
    bits: int = 0
    machine: int = 0
    interpreter: str = ""
    soname: str = ""
    needed: list[str] = []
    rpath: list[str] = []
    runpath: list[str] | None = None
    no_default_folders: bool = False
    needs_versions: dict[str, list[str]] = {}
    versions: list[str] = []


class Lookups(Struct, omit_defaults=True):
    """Every question that was asked about files, with its answer. What is not here is unknown."""

    entries: dict[str, dict[str, str]] = {}  # folder: name: absent, file, folder, other, denied or `-> target`
    elves: dict[str, Elf] = {}
    cache: dict[str, list[str]] = {}  # soname: what ld.so.cache offers, best first
    undefined: dict[str, list[str]] = {}  # a library and its scope, one a line: the symbols that it cannot bind
    contents: dict[str, Contents] = {}
    shared_files: dict[str, int] = {}  # two metadata folders, one a line: how many files both claim
    tool_versions: dict[str, str] = {}


class Snapshot(Fact, frozen=True, kw_only=True):
    format: int
    envcheck: str
    masked: bool = False
    host: Host
    variables: dict[str, str] = {}
    interpreter: Interpreter
    distributions: list[Distribution] = []  # in `sys.path` order
    builds: list[Build] = []
    elsewhere: dict[str, list[str]] = {}  # a framework that the target lacks: other site folders that have it
    loader: Loader | None = None  # None: not glibc
    nvidia: Nvidia = field(default_factory=Nvidia)
    cuda_folders: list[LibraryFolder] = []
    lookups: Lookups = field(default_factory=Lookups)
