//go:build release

package traces_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// requireModuleLoads links the module file into a site's own tree, and loads it from there.
func requireModuleLoads(t *testing.T, prefix string) {
	const script = `set -e
mkdir -p site/verbatim
ln -s "$0"/share/modulefiles/verbatim/* site/verbatim/
eval "$(MODULEPATH=$PWD/site modulecmd sh load verbatim)"
command -v verbatim`
	stack.Command{Args: []string{"sh", "-c", script, prefix}}.Run(t).RequireStatus(t, 0).RequireOutput(t, prefix+"/bin/verbatim")
}

// TestRelease builds the last commit twice from nothing, which takes minutes. "make test-release" runs it.
func TestRelease(t *testing.T) {
	dir := publicFolder(t)
	const script = `set -e
		git clone -q "file://$0" checkout
		ln -s "$0/.tools" checkout/.tools
		make -C checkout install PREFIX="$PWD/installed"
		make -C checkout dist
		mkdir unpacked
		tar -xzf checkout/build/verbatim-*.tar.gz -C unpacked --strip-components=1
		rm -rf checkout`
	build := exec.CommandContext(t.Context(), "sh", "-c", script, stack.Path("."))
	build.Dir, build.Stderr = dir, os.Stderr
	stack.Must(t, build.Run())
	for _, prefix := range []string{"installed", "unpacked"} {
		t.Run(prefix, func(t *testing.T) {
			requireNotices(t, filepath.Join(dir, prefix))
			requireModuleLoads(t, filepath.Join(dir, prefix))
			requireWholeJourney(t, filepath.Join(dir, prefix))
		})
	}
	// The loader of glibc 2.28 itself must accept everything in the archive.
	t.Run("glibc 2.28", func(t *testing.T) {
		loader := stack.Glob(t, stack.Tool("glibc228/*/sysroot/lib64/ld-2.28.so"))[0]
		old := []string{loader, "--library-path", filepath.Dir(loader), "--inhibit-cache"}
		for _, file := range []string{"bin/verbatim", "lib/verbatim-replay", "lib/verbatim-sweep", "lib/libverbatim.so"} {
			result := stack.Command{Args: append(old, filepath.Join(dir, "unpacked", file)), Env: []string{"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1", "LD_BIND_NOW=1"}}.Run(t)
			result.RequireStatus(t, 0).RequireOutput(t, "sysroot/lib64/libc.so.6")
			if result.Stderr != "" {
				t.Error(result)
			}
		}
		stack.Command{Args: append(old, filepath.Join(dir, "unpacked/bin/verbatim"), "check", stack.Path("traces/reference/v1"))}.Run(t).RequireOutput(t, "Checked")
	})
}
