import os

from spack_repo.builtin.build_systems.makefile import MakefilePackage

from spack.package import *


class Verbatim(MakefilePackage):
    """Records a parallel job's communication, checks it against the specifications,
    and shrinks a fault of the library to a C file for its vendor."""

    homepage = "https://github.com/verbatim-hpc/verbatim"
    git = "https://github.com/verbatim-hpc/verbatim.git"

    version("main", branch="main")

    # It links to no MPI: one build serves every library that a site has.
    depends_on("c", type="build")
    depends_on("go@1.26:", type="build")
    depends_on("gmake@4.3:", type="build")

    requires("platform=linux", msg="the recorder is preloaded by Linux's loader")

    build_targets = ["all"]
    sanity_check_is_file = ["bin/verbatim", "lib/libverbatim.so", "lib/verbatim-replay"]

    @property
    def install_targets(self):
        return ["install", f"PREFIX={self.prefix}"]

    def setup_build_environment(self, env):
        # Go fetches the modules of go.sum. They stay in the stage, which Spack must be able to remove.
        env.set("GOPATH", os.path.join(self.stage.path, "gopath"))
        env.set("GOCACHE", os.path.join(self.stage.path, "gocache"))
        env.set("GOFLAGS", "-modcacherw")
        env.set("GOTOOLCHAIN", "local")
        env.set("CGO_ENABLED", "1")

    def check(self):
        # "make test" would install system packages.
        Executable("bin/verbatim")("--version")
