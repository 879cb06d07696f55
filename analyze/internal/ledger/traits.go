package ledger

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Traits are what may decide which code or hardware a library uses for an operation. A fault that goes with one of
// them points there. For several operations, they are what all of those have in common.
type Traits struct {
	Window int64         // its number, or NoWindow
	Hosts  [2]int32      // of its two ends among the job's, the lower first; or NoHosts
	Memory schema.Memory // of its own buffer, or MixedMemory
	Size   int64         // in bytes; for several, the least
}

// The values for a trait that does not apply, or that is not common to all.
const (
	NoWindow                  = -1
	MixedMemory schema.Memory = -1
)

// NoHosts is such a value too.
var NoHosts = [2]int32{-1, -1}

// Common returns the traits that both have.
func (t Traits) Common(other Traits) Traits {
	if t.Window != other.Window {
		t.Window = NoWindow
	}
	if t.Hosts != other.Hosts {
		t.Hosts = NoHosts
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

// traitsOf takes the process at the other end, or nil.
func traitsOf(o *op.Op, partner *op.Process) Traits {
	traits, buffer := Traits{Window: NoWindow, Hosts: NoHosts}, o.Recv
	if buffer == nil {
		buffer = o.Send
	}
	if buffer != nil {
		traits.Memory, traits.Size = buffer.Memory, buffer.Size
	}
	switch {
	case o.Remote != nil && o.Remote.Window != nil && o.Semantics.Addressing != op.ByAddress:
		traits.Window = o.Remote.Window.Number
	case o.Operation.Kind == schema.KindMessage && o.Recv != nil && o.Status.Bytes >= 0:
		traits.Size = o.Status.Bytes
	}
	if partner != nil {
		near, far := int32(o.Process.HostIndex), int32(partner.HostIndex)
		traits.Hosts = [2]int32{min(near, far), max(near, far)}
	}
	return traits
}

// roundedUp keeps three bits of a size, so that a job has few different ones.
func roundedUp(size int64) int64 {
	unit := int64(1) << max(bits.Len64(uint64(size))-3, 0)
	return (size + unit - 1) &^ (unit - 1)
}
