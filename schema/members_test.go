package schema

import (
	"fmt"
	"strings"
	"testing"
)

func member(name string, rank, size int64, job string, memberships ...Membership) *Process {
	return &Process{Name: name, Rank: rank, Size: size, Job: job, Memberships: memberships, Calls: map[string]int64{"ncclCommInitRank": 1}}
}

func TestCommunicatorsJoinProcessesIntoJobs(t *testing.T) {
	withMPI := member("b", 0, 1, "PMIX_NAMESPACE=x", Membership{1, 1, 2})
	withMPI.Calls["MPI_Init"] = 1
	for want, processes := range map[string][]*Process{
		// A plain script, of which one rank is missing.
		"a 2/3 NCCL=1, b 0/3 NCCL=1": {member("a", -1, 0, "", Membership{7, 0, 2}, Membership{1, 2, 3}), member("b", -1, 0, "", Membership{1, 0, 3})},
		// The children of one Slurm task.
		"a 1/2 NCCL=1, b 0/2 NCCL=1": {member("a", 0, 1, "", Membership{1, 1, 2}), member("b", 0, 1, "", Membership{1, 0, 2})},
		// A record on each node, and a communicator of some of the job's ranks.
		"a 5/8 NCCL=1, b 2/8 NCCL=1": {member("a", 5, 8, "VERBATIM_STEP=x", Membership{1, 0, 2}), member("b", 2, 8, "VERBATIM_STEP=y", Membership{1, 1, 2})},
		"a 5/8 J, b 2/8 J":           {member("a", 5, 8, "J", Membership{1, 0, 2}), member("b", 2, 8, "J", Membership{1, 1, 2})},
		// Two ranks in each process.
		"a 1/2 NCCL=4, b 0/2 NCCL=4": {member("a", -1, 0, "", Membership{4, 3, 4}, Membership{4, 2, 4}), member("b", -1, 0, "", Membership{4, 0, 4}, Membership{4, 1, 4})},
		// Two runs, with different unique ids and with the same.
		"a 0/1 NCCL=1, b 0/1 NCCL=2": {member("a", -1, 0, "", Membership{1, 0, 1}), member("b", -1, 0, "", Membership{2, 0, 1})},
		"a 0/1 J, b 0/1 K":           {member("a", 0, 1, "J", Membership{1, 0, 1}), member("b", 0, 1, "K", Membership{1, 0, 1})},
		"b 0/1 PMIX_NAMESPACE=x":     {withMPI},
		// A manifest is a stranger's data.
		"a 0/1 NCCL=0": {member("a", -1, 0, "", Membership{1, -3, 1 << 60})},
	} {
		joinNCCLMembers(processes)
		var got []string
		for _, p := range processes {
			got = append(got, fmt.Sprintf("%s %d/%d %s", p.Name, p.Rank, p.Size, p.Job))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}
