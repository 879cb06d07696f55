package model

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Traits are what may decide which code or hardware a library uses for an operation. A fault that goes with one of
// them points there. For several operations, they are what all of those have in common.
type Traits struct {
	Window int64         // its number, or NoWindow
	Hosts  [2]string     // of its two ends, in alphabetical order; or empty
	Memory schema.Memory // of its own buffer, or MixedMemory
	Size   int64         // in bytes; for several, the least
}

// The values for a trait that does not apply, or that is not common to all.
const (
	NoWindow                  = -1
	MixedMemory schema.Memory = -1
)

// Common returns the traits that both have.
func (t Traits) Common(other Traits) Traits {
	if t.Window != other.Window {
		t.Window = NoWindow
	}
	if t.Hosts != other.Hosts {
		t.Hosts = [2]string{}
	}
	if t.Memory != other.Memory {
		t.Memory = MixedMemory
	}
	t.Size = min(t.Size, other.Size)
	return t
}

// CallTraits tells apart the operations that passed.
type CallTraits struct {
	Operation *schema.Operation
	Traits
}

// traits takes the process at the other end, or nil.
func (o *Op) traits(partner *Process) Traits {
	traits, buffer := Traits{Window: NoWindow}, o.Recv
	if buffer == nil {
		buffer = o.Send
	}
	if buffer != nil {
		traits.Memory, traits.Size = buffer.Memory, buffer.Size()
	}
	switch kind := o.Operation.Kind; {
	case kind == schema.KindAccess && o.Operation.Layer != schema.LayerUCP:
		traits.Window = o.Window
	case kind == schema.KindMessage && o.Recv != nil && o.Status.Bytes >= 0:
		traits.Size = o.Status.Bytes
	}
	if partner != nil {
		traits.Hosts = [2]string{min(o.Process.Host, partner.Host), max(o.Process.Host, partner.Host)}
	}
	return traits
}

// faultyTraits is for an operation that may not have been paired yet, so the finding tells its other end.
func (o *Op) faultyTraits(finding *Finding) Traits {
	if o.partner == nil && o.Operation.Kind == schema.KindMessage {
		return o.traits(finding.Source.Process)
	}
	return o.traits(o.partner)
}

// countIfPassed counts an operation of a kind that a finding could name: a receive, an access or a collective.
func (o *Op) countIfPassed() {
	isCollective := o.Operation.Kind == schema.KindCollective && o.Ticket == 0
	if o.verdict.Passed() && !o.Faulted && (o.partner != nil || isCollective) {
		*o.passedCounter() += 1 + o.standsFor
	}
}

// recentCounter saves looking a counter up by the names of hosts, which would slow a check by a fifth.
type recentCounter struct {
	counterKey
	count *int64
}

type counterKey struct {
	operation    *schema.Operation
	partner      *Process
	window, size int64
	memory       schema.Memory
}

func (o *Op) passedCounter() *int64 {
	traits, process := o.traits(nil), o.Process
	wanted := counterKey{operation: o.Operation, partner: o.partner, window: traits.Window, size: roundedUp(traits.Size), memory: traits.Memory}
	for i := range process.recent {
		if process.recent[i].counterKey == wanted {
			return process.recent[i].count
		}
	}
	key := CallTraits{o.Operation, o.traits(o.partner)}
	key.Size = wanted.size
	if process.Ledger.Passed[key] == nil {
		process.Ledger.Passed[key] = new(int64)
	}
	copy(process.recent[1:], process.recent[:])
	process.recent[0] = recentCounter{wanted, process.Ledger.Passed[key]}
	return process.recent[0].count
}

// roundedUp keeps three bits of a size, so that a job has few different ones.
func roundedUp(size int64) int64 {
	unit := int64(1) << max(bits.Len64(uint64(size))-3, 0)
	return (size + unit - 1) / unit * unit
}
