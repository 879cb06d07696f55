package calls

import (
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/emit"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Includes returns the headers that the plan's C file needs, and the text that must follow them.
func (p *Planner) Includes() (headers []string, preamble string) {
	switch p.GPU {
	case CUDA:
		headers = append(headers, "cuda_runtime.h")
	case HIP:
		headers = append(headers, "hip/hip_runtime.h")
	}
	if p.layers[schema.LayerMPI] {
		headers = append(headers, "mpi.h")
	}
	if p.usesExtensions {
		headers = append(headers, "mpi-ext.h")
	}
	if l := p.library(); p.layers[schema.LayerSHMEM] {
		headers = append(headers, l.headers...)
		if len(p.teams) > 0 || l == rocSHMEM {
			preamble = l.preamble
		}
	}
	if p.layers[schema.LayerUCP] {
		headers = append(headers, "ucp/api/ucp.h")
	}
	if p.layers[schema.LayerNCCL] {
		headers = append(headers, map[GPU]string{CUDA: "nccl.h", HIP: "rccl/rccl.h"}[p.GPU])
	}
	if p.Forks() {
		headers = append(headers, "sys/wait.h")
	}
	if p.usesStatuses {
		preamble = strings.TrimSpace(preamble + "\n" + statusRoom)
	}
	if p.Forks() || p.Contend || len(p.files) > 0 {
		headers = append(headers, "unistd.h")
	}
	return headers, preamble
}

// Progress returns the function that the C file calls before each poll, and its definition, if any is needed. A
// library may serve its peers only in some calls, which the job made between its polls.
func (p *Planner) Progress() (function, support string) {
	switch {
	case p.layers[schema.LayerUCP]:
		return "progress", p.progressSupport()
	case p.UsesOpenSHMEM():
		return "serve_peers", servePeersInSHMEM
	}
	return "", ""
}

// HasFiles reports whether the plan opens any file.
func (p *Planner) HasFiles() bool { return len(p.files) > 0 }

// CPlusPlus reports whether the file must be C++.
func (p *Planner) CPlusPlus() bool { return p.layers[schema.LayerSHMEM] && p.library() != openSHMEM }

const (
	endRoundInMPI = `int is_over = faults || ` + emit.TimeIsUp + `, anywhere;
MPI_Allreduce(&is_over, &anywhere, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
if (anywhere) break;`
	// A PE that has seen a fault cannot trust a put to tell the others.
	endRoundInSHMEM = `static int is_over;
if (faults) shmem_global_exit(1);
if (rank == 0 && ` + emit.TimeIsUp + `) for (int pe = 0; pe < ranks; pe++) shmem_int_p(&is_over, 1, pe);
shmem_barrier_all();
if (is_over) break;`
)

// Repetition returns how the plan, as a C file, can repeat itself, or nil if it cannot.
func (p *Planner) Repetition(rounds int) *emit.Repetition {
	switch {
	case p.CPlusPlus():
		return nil
	case p.Forks():
		return &emit.Repetition{Rounds: rounds, Forks: true}
	case p.layers[schema.LayerUCP]:
		return nil
	case p.layers[schema.LayerSHMEM]:
		return &emit.Repetition{Rounds: rounds, Barrier: "shmem_barrier_all", Ending: endRoundInSHMEM}
	}
	return &emit.Repetition{Rounds: rounds, Ending: endRoundInMPI}
}

// Compiler returns the compiler for the plan's C file, and the flags that go before and after the file's name.
func (p *Planner) Compiler() (compiler string, before, after []string) {
	switch l := p.library(); {
	case p.layers[schema.LayerSHMEM] && l == nvSHMEM:
		return "nvcc", []string{"-x", "cu"}, []string{"-lnvshmem_host"}
	case p.layers[schema.LayerSHMEM] && l == rocSHMEM:
		return "hipcc", []string{"-fgpu-rdc", "-x", "hip"}, []string{"--hip-link", "-lrocshmem", "-lmpi", "-lamdhip64", "-lhsa-runtime64"}
	case p.layers[schema.LayerNCCL] && p.Forks() && p.GPU == CUDA:
		return "nvcc", []string{"-x", "cu"}, []string{"-Xlinker", "-l:libnccl.so.2"}
	case p.layers[schema.LayerNCCL] && p.Forks():
		return "hipcc", []string{"-x", "hip"}, []string{"-lrccl"}
	case p.layers[schema.LayerSHMEM]:
		compiler = "oshcc"
	case p.layers[schema.LayerMPI]:
		compiler = "mpicc"
	default:
		compiler = "cc"
	}
	if p.layers[schema.LayerUCP] {
		after = []string{"-lucp", "-lucs"}
	}
	if p.layers[schema.LayerNCCL] {
		after = append(after, map[GPU]string{CUDA: "-l:libnccl.so.2", HIP: "-lrccl"}[p.GPU])
	}
	if p.layers[schema.LayerMPI] && p.hadGTL() {
		after = append(after, map[GPU]string{CUDA: "-lmpi_gtl_cuda", HIP: "-lmpi_gtl_hsa"}[p.GPU])
	}
	// The file has no GPU kernel, so the library's compiler wrapper can build it as C, whatever its extension.
	switch p.GPU {
	case CUDA:
		return compiler, []string{"-x", "c"}, append(after, "-I/usr/local/cuda/include", "-L/usr/local/cuda/lib64", "-lcudart")
	case HIP:
		return compiler, []string{"-x", "c"}, append(after, "-D__HIP_PLATFORM_AMD__", "-I/opt/rocm/include", "-L/opt/rocm/lib", "-lamdhip64")
	}
	return compiler, nil, after
}
