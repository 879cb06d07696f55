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

// OverOFIBTL returns Open MPI with its messages and its one-sided calls on a provider that has atomics: shm or sockets.
func (s Stack) OverOFIBTL(provider string) Stack {
	s.launcher = slices.Clone(s.launcher)
	s.launcher[slices.Index(s.launcher, "btl")+1] = "self,ofi"
	if at := slices.Index(s.launcher, "osc"); at >= 0 {
		s.launcher = slices.Delete(s.launcher, at-1, at+2)
	}
	return s.with("ofi-btl-"+provider, "--mca pml ob1 --mca osc rdma --mca btl_ofi_mode 2 --mca btl_ofi_provider_include "+provider)
}
