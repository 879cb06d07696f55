package schema

import (
	"cmp"
	"fmt"
	"slices"
)

// joinNCCLMembers makes one job of the processes that share NCCL communicators, unless they use MPI or SHMEM, which
// give them ranks. NCCL has no world communicator, and a plain script gives its processes no ranks. A launcher may give
// wrong ones: all workers of one torchrun inherit its Slurm rank, and each node's torchrun is a separate launch.
func joinNCCLMembers(processes []*Process) {
	candidates := slices.DeleteFunc(slices.Clone(processes), func(p *Process) bool {
		return len(p.Memberships) == 0 || p.Uses(LayerMPI) || p.Uses(LayerSHMEM)
	})
	for _, job := range connected(candidates) {
		if hasRepeatedMember(job) {
			continue // several runs had the same unique id, and only their launchers tell them apart
		}
		largest := largestCommunicator(job)
		keepsRanks := hasDistinctRanks(job)
		if !keepsRanks {
			numberBy(largest, job)
		}
		if !keepsRanks || slices.ContainsFunc(job, func(p *Process) bool { return launchOf(p) != launchOf(job[0]) }) {
			for _, p := range job {
				p.Job = fmt.Sprintf("NCCL=%x", uint64(largest.Identity))
			}
		}
	}
}

// connected returns the connected components of the processes, where a shared communicator is an edge.
func connected(processes []*Process) (parts [][]*Process) {
	members, seen := map[int64][]*Process{}, map[*Process]bool{}
	for _, p := range processes {
		for _, m := range p.Memberships {
			members[m.Identity] = append(members[m.Identity], p)
		}
	}
	for _, first := range processes {
		if seen[first] {
			continue
		}
		part := []*Process{first}
		seen[first] = true
		for i := 0; i < len(part); i++ {
			for _, m := range part[i].Memberships {
				for _, other := range members[m.Identity] {
					if !seen[other] {
						part, seen[other] = append(part, other), true
					}
				}
				delete(members, m.Identity)
			}
		}
		parts = append(parts, part)
	}
	return parts
}

func hasRepeatedMember(job []*Process) bool {
	holders := map[Membership]*Process{}
	for _, p := range job {
		for _, m := range p.Memberships {
			if holder := holders[m]; holder != nil && holder != p {
				return true
			}
			holders[m] = p
		}
	}
	return false
}

// largestCommunicator returns a membership of the job's largest communicator. Among those of equal size, it takes the
// one that comes earliest in some process's list.
func largestCommunicator(job []*Process) (largest Membership) {
	earliest := 0
	for _, p := range job {
		for turn, m := range p.Memberships {
			if m.IsValid() && cmp.Or(cmp.Compare(m.Size, largest.Size), cmp.Compare(earliest, turn), cmp.Compare(largest.Identity, m.Identity)) > 0 {
				largest, earliest = m, turn
			}
		}
	}
	return largest
}

func hasDistinctRanks(job []*Process) bool {
	taken := map[int64]bool{}
	for _, p := range job {
		if p.Rank < 0 || p.Size != job[0].Size || taken[p.Rank] {
			return false
		}
		taken[p.Rank] = true
	}
	return true
}

// numberBy gives each process its rank in a communicator, if each holds exactly one rank of it. Otherwise it numbers
// the members from 0 in order of rank, and then the other processes in order of start.
func numberBy(communicator Membership, job []*Process) {
	ranks, held := map[*Process]int64{}, 0
	for _, p := range job {
		ranks[p] = MaxRanks
		for _, m := range p.Memberships {
			if m.Identity == communicator.Identity && m.Size == communicator.Size && m.IsValid() {
				ranks[p], held = min(ranks[p], m.Rank), held+1
			}
		}
	}
	slices.SortStableFunc(job, func(a, b *Process) int {
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(a.Start+a.ClockOffset, b.Start+b.ClockOffset))
	})
	hasOneInEach := held == len(job) && ranks[job[len(job)-1]] < MaxRanks
	for i, p := range job {
		p.Rank, p.Size = int64(i), int64(len(job))
		if hasOneInEach {
			p.Rank, p.Size = ranks[p], communicator.Size
		}
	}
}
