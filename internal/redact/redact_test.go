package redact_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/schema"
)

func TestOnlyKnownFlagsOfALaunchLineGoOut(t *testing.T) {
	for launch, want := range map[string]string{
		"srun --export=ALL,API_TOKEN=t0k --account=acme -A acme --nodelist=nid[1-2] -N2 -n 8 ./app -n 5": "srun -N2 -n 8 PROGRAM",
		"srun --export=ALL,UCX_TLS=rc,API_TOKEN=t0k --cpu-bind=cores --comment secret --mpi=pmix ./app":  "srun --export=ALL,UCX_TLS=rc --cpu-bind=cores --mpi=pmix PROGRAM",
		"/home/ann/bin/mpirun -x FI_PROXY=http://a:b@c -x UCX_RNDV_THRESH=8k --host n1:2 -np 2 ./app":    "mpirun -x UCX_RNDV_THRESH=8k -np 2 PROGRAM",
		"mpirun --mca btl self,vader --mca plm_rsh_agent /x/ssh --prtemca a b --map-by ppr:2:node ./app": "mpirun --mca btl self,vader --map-by ppr:2:node PROGRAM",
		"mpiexec -genv API_TOKEN t0k -genv FI_PROVIDER tcp -env PIN=1234 -launcher fork -ppn 4 ./app":    "mpiexec -genv FI_PROVIDER tcp -launcher fork -ppn 4 PROGRAM",
		"env TOKEN=t0k UCX_TLS=sm timeout 5 mpirun --oversubscribe ./wrapper -n 1234 ./app":              "env UCX_TLS=sm mpirun --oversubscribe PROGRAM",
		"mpirun --unknown-switch ./app -n 1234 --map-by node":                                            "mpirun PROGRAM",
		"mpirun --map-by hunter2 -n t0k --bind-to ./app":                                                 "mpirun PROGRAM",
		"./submit-to-acme.sh -n 1234 t0k":                                                                "PROGRAM",
		"sh -c 'API_TOKEN=t0k mpirun -n 2 ./other'":                                                      "PROGRAM",
		"./app mpirun -n 1234": "PROGRAM",
		"mpirun --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_bcast_algorithm 6 --mca": "mpirun --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_bcast_algorithm 6 PROGRAM",
	} {
		process := &schema.Process{Launch: launch, Command: []string{"./app"}}
		if got := redact.New(nil, false).LaunchLine(process); got != want {
			t.Errorf("%s\nwant %s\ngot  %s", launch, want, got)
		}
	}
}

func TestKeepingPathsKeepsNoCredentials(t *testing.T) {
	process := &schema.Process{Launch: "/opt/bin/srun --export=ALL,API_TOKEN=t0k -A acme -w nid1 /x/app input", Command: []string{"/x/app", "input"}}
	if got, want := redact.New(nil, true).LaunchLine(process), "/opt/bin/srun -w nid1 /x/app input"; got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}

func TestOnlyKnownSettingsGoOut(t *testing.T) {
	for setting, want := range map[string]bool{
		"UCX_TLS=^cuda_ipc": true, "UCX_NET_DEVICES=mlx5_0:1": true, "FI_PROVIDER=tcp;ofi_rxm": true, "UCX_RNDV_THRESH=inf": true,
		"MPICH_GPU_SUPPORT_ENABLED=1": true, "FI_CXI_RX_MATCH_MODE=software": true, "MPIR_CVAR_BCAST_INTRA_ALGORITHM=binomial": true,
		"OMPI_MCA_btl_vader_eager_limit=4096": true, "CUDA_VISIBLE_DEVICES=0,1": true, "SHMEM_SYMMETRIC_SIZE=64M": true,

		"FI_PROXY=http://user:password@proxy": false, "UCX_AUTH_CREDENTIAL=hunter2": false, "UCX_AUTH_MODE=hunter2": false,
		"UCX_PIN=1234": false, "MPICH_SITE=acme": false, "UCX_TLS=/home/ann": false, "UCX_RNDV_THRESH=hunter2": false,
		"OMPI_MCA_btl_tcp_if_include=10.1.0.0/16": false, "CUDA_VISIBLE_DEVICES=GPU-8932f937": false, "MY_BATCH_SIZE=4": false,
	} {
		name, value, _ := strings.Cut(setting, "=")
		if redact.IsSafeSetting(name, value) != want {
			t.Errorf("%s: want safe to be %t", setting, want)
		}
	}
}

func TestAManifestNamesNoPlaceOrPerson(t *testing.T) {
	process := &schema.Process{
		Name: "acme1-7-a-b", Host: "acme1", Job: "SLURM_JOB_ID=acme", Clock: "acme-boot", Command: []string{"/acme/app", "acme"},
		Ending:  "recording stopped: cannot write to /acme/run/acme1-7-a-b.journal; run verbatim collect on acme1",
		Modules: []schema.Module{{Path: "/acme/libmpi.so.40", BuildID: "abc"}}, UCP: []string{"worker 1 99", "socket 2 1 acme/5 acme/6"},
		Libraries: map[string]string{
			"SHMEM": "Open MPI v5.0.1, package: Open MPI ann@acme Distribution, ident: 5.0.1",
			"MPI":   "MPICH Version: 4.0.2\nMPICH configure: --prefix=/acme --with-device=ch4:ucx PASS=acme\nMPICH CC: acmecc",
		},
	}
	text, err := json.Marshal(redact.New([]*schema.Process{process}, false).Process(process))
	if err != nil || strings.Contains(string(text), "acme") {
		t.Errorf("%v: %s", err, text)
	}
	for _, useful := range []string{"Open MPI v5.0.1, ident", "--with-device=ch4:ucx", "libmpi.so.40", "collect on node-0", "socket 2 1 socket-0 socket-1"} {
		if !strings.Contains(string(text), useful) {
			t.Errorf("want %q in %s", useful, text)
		}
	}
}
