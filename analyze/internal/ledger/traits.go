package ledger

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Traits are the properties of an operation that may decide which code path or hardware a library uses. A fault that
// occurs only with one trait points to that path. The traits of several operations are those that all have in common.
type Traits struct {
	Window int64         // the window's number, or NoWindow
	Hosts  [2]int32      // the host indexes of the two ends, the lower first; or NoHosts
	Memory schema.Memory // the kind of the local buffer, or MixedMemory
	Size   int64         // in bytes; for several operations, the smallest
}

// The values for a trait that does not apply, or that is not common to all.
const (
	NoWindow                  = -1
	MixedMemory schema.Memory = -1
)

// NoHosts is the value of Hosts if it does not apply, or is not common to all.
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

// CallTraits is the key by which the operations that passed are counted.
type CallTraits struct {
	Operation *schema.Operation
	Traits
}

// traitsOf returns an operation's traits. partner is the process at its other end, or nil.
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

// roundedUp rounds a size up to three significant bits, so that a job has few different sizes to count.
func roundedUp(size int64) int64 {
	unit := int64(1) << max(bits.Len64(uint64(size))-3, 0)
	return (size + unit - 1) &^ (unit - 1)
}
