package schema

import (
	"fmt"
	"slices"
	"strings"
)

// Jobs sorts processes, which are in order of rank and start, into the launches that they were
// part of. No one variable tells that under every launcher, so the less certain clues are used only when needed.
func Jobs(processes []*Process) [][]*Process {
	jobs := partition(processes, launchOf)
	jobs = refine(jobs, func(job []*Process) [][]*Process {
		return partition(job, func(p *Process) string { return p.Job })
	})
	jobs = refine(jobs, byParent)
	jobs = refine(jobs, byRunNumber)
	return refine(jobs, func(job []*Process) [][]*Process { return slices.Collect(slices.Chunk(job, 1)) })
}

// KeptSlice, with the slice's number, is among the variables in the Job of a process that a follower has copied.
const KeptSlice = "slice="

// IsKeptSlice reports whether the process is such a copy.
func (p *Process) IsKeptSlice() bool { return strings.Contains(" "+p.Job, " "+KeptSlice) }

// launchOf returns what all ranks of one launch are sure to share. A batch system's numbers are not among that: Open MPI starts
// only its remote ranks in a step, and each part of a heterogeneous job has a job id of its own.
func launchOf(p *Process) string {
	variables := slices.DeleteFunc(strings.Fields(p.Job), func(variable string) bool {
		return strings.HasPrefix(variable, "SLURM_") || strings.HasPrefix(variable, "PBS_")
	})
	return fmt.Sprint(p.Size, p.Omissions.Ranks, variables)
}

func partition(processes []*Process, key func(*Process) string) (parts [][]*Process) {
	indexes := map[string]int{}
	for _, process := range processes {
		index, seen := indexes[key(process)]
		if !seen {
			index, indexes[key(process)], parts = len(parts), len(parts), append(parts, nil)
		}
		parts[index] = append(parts[index], process)
	}
	return parts
}

// refine splits those that cannot be one job.
func refine(jobs [][]*Process, split func([]*Process) [][]*Process) (refined [][]*Process) {
	for _, job := range jobs {
		if isOneJob(job) {
			refined = append(refined, job)
		} else {
			refined = append(refined, split(job)...)
		}
	}
	return refined
}

func isOneJob(processes []*Process) bool {
	for i := 1; i < len(processes); i++ {
		if processes[i].Rank == processes[i-1].Rank {
			return false
		}
	}
	return true
}

// byParent helps only if each launcher's daemon had a whole job to itself.
func byParent(job []*Process) [][]*Process {
	parts := partition(job, func(p *Process) string { return fmt.Sprint(p.Host, " ", p.ParentID) })
	if slices.ContainsFunc(parts, func(part []*Process) bool { return int64(len(part))%max(part[0].Size, 1) != 0 }) {
		return [][]*Process{job}
	}
	return parts
}

// byRunNumber helps only if every rank ran equally often, one run after another.
func byRunNumber(job []*Process) [][]*Process {
	runs, last := map[int64]int{}, map[int64]*Process{}
	areSequential := true
	parts := partition(job, func(p *Process) string {
		if previous := last[p.Rank]; previous != p {
			areSequential = areSequential && (previous == nil || previous.End+previous.ClockOffset <= p.Start+p.ClockOffset)
			runs[p.Rank]++
			last[p.Rank] = p
		}
		return fmt.Sprint(runs[p.Rank])
	})
	if !areSequential || len(parts[0]) != len(parts[len(parts)-1]) {
		return [][]*Process{job}
	}
	return parts
}
