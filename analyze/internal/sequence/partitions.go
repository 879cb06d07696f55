package sequence

import "github.com/verbatim-hpc/verbatim/internal/op"

// A job on many hosts is cut into partitions, each with a sequencer, so that none has work that grows with the job. The
// cut depends on the trace alone, and not on how many workers or processes check it.

// Partitions is that cut.
type Partitions struct {
	// Of has the partition of each of the job's processes, and Shards the shard that runs each partition's sequencer.
	Of, Shards []int
}

// RanksPerPartition is the least that is worth a sequencer, since a wait for another partition takes a superstep.
const RanksPerPartition = 64

// Cut puts whole hosts together until they have so many ranks. Homes has the shard that reads each process. All of a
// job's files have one checker, which needs all ranks' clocks, so a job with files has one partition. So has one with
// keys, which must be looked up in order of time.
func Cut(job Job, homes []int, leastRanks int) Partitions {
	ranksOn, ofHost := make([]int, len(job.Hosts)), make([]int, len(job.Hosts))
	for _, p := range job.Processes {
		ranksOn[p.HostIndex], ofHost[p.HostIndex] = ranksOn[p.HostIndex]+1, -1
	}
	cut := Partitions{Shards: []int{homes[0]}}
	ranks := 0
	mayCut := !job.OneClock && !job.HasFiles && !job.HasKeys
	for i, p := range job.Processes {
		if ofHost[p.HostIndex] < 0 {
			if mayCut && ranks >= leastRanks {
				cut.Shards, ranks = append(cut.Shards, homes[i]), 0
			}
			ofHost[p.HostIndex], ranks = len(cut.Shards)-1, ranks+ranksOn[p.HostIndex]
		}
		cut.Of = append(cut.Of, ofHost[p.HostIndex])
	}
	return cut
}

// spread is how the members of a group lie in the partitions.
type spread struct {
	partitions []int // that have a member
	// ranks has the members that are this shard's, by their partition.
	ranks map[int][]*rank
}

func (h *Shard) spreadOf(group *op.Group) *spread {
	if known := h.spreads[group]; known != nil {
		return known
	}
	s, hasMember := &spread{ranks: map[int][]*rank{}}, make([]bool, len(h.cut.Shards))
	for _, number := range group.Ranks {
		p := h.job.Process(number)
		if p == nil {
			continue
		}
		partition := h.cut.Of[p.Index]
		if !hasMember[partition] {
			hasMember[partition], s.partitions = true, append(s.partitions, partition)
		}
		if r := h.ranks[p.Index]; r != nil {
			s.ranks[partition] = append(s.ranks[partition], r)
		}
	}
	h.spreads[group] = s
	return s
}

// own returns a process's rank if it is in this partition, and otherwise nil. The process may be nil.
func (s *Sequencer) own(p *op.Process) *rank {
	if p == nil || s.shard.cut.Of[p.Index] != s.partition {
		return nil
	}
	return s.shard.ranks[p.Index]
}

// ownMembers returns the ranks of a group that are in this partition.
func (s *Sequencer) ownMembers(group *op.Group) []*rank {
	return s.shard.spreadOf(group).ranks[s.partition]
}

// ownCount counts the members of a group that this sequencer waits for. If it is alone, a missing one counts too.
func (s *Sequencer) ownCount(group *op.Group) int {
	if s.isAlone() || len(group.Ranks) == 0 {
		return len(group.Ranks)
	}
	return len(s.ownMembers(group))
}

func (s *Sequencer) isAlone() bool { return len(s.shard.cut.Shards) == 1 }
