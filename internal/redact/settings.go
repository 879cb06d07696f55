package redact

import (
	"maps"
	"regexp"
	"strings"
)

// anyOf matches one of the words, which are separated by white space.
func anyOf(words string) string { return "(" + strings.Join(strings.Fields(words), "|") + ")" }

var (
	// The libraries whose settings a trace holds.
	family = "^" + anyOf(`UCX UCC FI OMPI_MCA MPICH MPIR_CVAR I_MPI MV2 MVP PSM2 PSM3 HSA HIP ROCR CUDA SHMEM NVSHMEM ROCSHMEM NCCL RCCL VERBATIM`) + "_"

	amount = regexp.MustCompile(`(?i)^(-?\d{1,12}(\.\d+)?([kmgt]i?b?|[mun]?s)?|y|n|yes|no|on|off|true|false|try|auto|inf|enable|disable)$`)
	// A list of transports, devices or components, as in "^sm,mlx5_0:1" or "tcp;ofi_rxm".
	choice  = regexp.MustCompile(`^\^?\w{1,40}([,;:]\w{1,40}){0,15}$`)
	numbers = regexp.MustCompile(`^\d{1,3}(,\d{1,3})*$`)

	credential = regexp.MustCompile(`(?i)auth|cred|secret|token|passw|licen[sc]e|_key`)
)

// safeSettings has the names that are known to tune a library, each with the form that its value must have.
var safeSettings = []struct{ name, value *regexp.Regexp }{
	{regexp.MustCompile(`^` + anyOf(`UCX_TLS UCC_TLS UCC_CLS UCX_NET_DEVICES UCX_SHM_DEVICES FI_PROVIDER FI_\w+_IFACE
		NCCL_NET NCCL_SOCKET_IFNAME NCCL_IB_HCA NCCL_ALGO NCCL_PROTO NCCL_P2P_LEVEL NCCL_NET_GDR_LEVEL
		I_MPI_FABRICS I_MPI_OFI_PROVIDER I_MPI_SHM PSM[23]_DEVICES MPICH_OFI_NIC_POLICY VERBATIM_DATA VERBATIM_DEVICE_READS
		OMPI_MCA_(pml|osc|btl|mtl|coll|op|io|memory|spml|atomic|smsc|accelerator)
		OMPI_MCA_\w+_(tls|devices|provider_(in|ex)clude)`) + `$`), choice},
	{regexp.MustCompile(`(?i)` + family + `(\w+_)?` + anyOf(`algorithm mode scheme protocol mechanism monitor transport netmod`) + `$`), choice},
	{regexp.MustCompile(`^(CUDA|HIP|ROCR)_VISIBLE_DEVICES$`), numbers},
	{regexp.MustCompile(`(?i)` + family + `(\w+_)?` + anyOf(`thresh threshold size buffsize nthreads segmentsize sz limit max min enabled? disable use
		support rules priority fanout radix cache events idle xnack lanes rails depth timeout offload progress ipc eager rndv
		rendezvous zcopy bcopy nolocal adjust percentage budget pinned`) + `(_\w+)?$`), amount},
}

// IsSafeSetting reports whether an environment variable is known to hold nothing but a choice of how a library works.
func IsSafeSetting(name, value string) bool {
	for _, safe := range safeSettings {
		if safe.name.MatchString(name) && safe.value.MatchString(value) {
			return !credential.MatchString(name)
		}
	}
	return false
}

// Settings returns the settings that are safe to share.
func Settings(settings map[string]string) map[string]string {
	safe := maps.Clone(settings)
	maps.DeleteFunc(safe, func(name, value string) bool { return !IsSafeSetting(name, value) })
	return safe
}

// namesSomething matches the settings whose value a library may use as the name of a file, a library, a command or one
// rank's GPU, however harmless the value looks: a file can be called "1".
var namesSomething = regexp.MustCompile(`(?i)file|path|dir$|dir_|_lib|prefix|agent|command|cmd|exec|preload|plugin|module|script|_log|VISIBLE_DEVICES`)

// MayBeSet reports whether a setting from an untrusted trace may be applied.
func MayBeSet(name, value string) bool {
	return IsSafeSetting(name, value) && !namesSomething.MatchString(name)
}
