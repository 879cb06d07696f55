package calls

import "github.com/verbatim-hpc/verbatim/schema"

// Includes returns the headers that the plan needs as a C file.
func (p *Planner) Includes() (headers []string) {
	switch p.GPU {
	case CUDA:
		headers = append(headers, "cuda_runtime.h")
	case HIP:
		headers = append(headers, "hip/hip_runtime_api.h")
	}
	if p.layers[schema.LayerMPI] {
		headers = append(headers, "mpi.h")
	}
	if p.extension {
		headers = append(headers, "mpi-ext.h")
	}
	return headers
}

// Compiler returns what builds the plan as a C file, and the flags that it needs.
func (p *Planner) Compiler() (compiler string, flags []string) {
	switch p.GPU {
	case CUDA:
		flags = []string{"-I/usr/local/cuda/include", "-L/usr/local/cuda/lib64", "-lcudart"}
	case HIP:
		flags = []string{"-D__HIP_PLATFORM_AMD__", "-I/opt/rocm/include", "-L/opt/rocm/lib", "-lamdhip64"}
	}
	return "mpicc", flags
}
