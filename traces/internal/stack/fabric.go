package stack

import "slices"

// Plain libfabric: Debian's, and that of conda-forge's MPICH 5. Programs are built with Debian's headers for both.
var (
	Fabric    = Stack{Name: "ofi", cc: "gcc"}
	NewFabric = Stack{Name: "ofi-new", cc: "gcc", libDir: MPICH5.libDir}
)

// Providers are those of libfabric's that run on any Linux machine.
var Providers = []string{"tcp", "shm", "sockets", "tcp;ofi_rxm"}

// OverProvider returns plain libfabric, or MPICH 5, with all of its messages on a provider.
func (s Stack) OverProvider(provider string) Stack {
	s.Name += "-" + provider
	s.env = slices.Concat(s.env, []string{"PROVIDER=" + provider})
	if s.launcher != nil {
		s.env = append(s.env, "FI_PROVIDER="+provider, "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1")
	}
	return s
}
