package lower

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// No address space is larger, so sums of a few addresses cannot overflow.
const maxAddress = 1 << 57

// Definitions is what a process's handles of datatypes, communicators and allocations stand for.
type Definitions struct {
	job  *op.Job
	rank int64
	// anyRounding is set if a rank left the default rounding mode. Any rank may do a reduction's arithmetic.
	anyRounding bool

	types       handles[datatype.Type]
	comms       handles[comm]
	allocations handles[Allocation]
	roots       Siblings // the communicators that have no parent
	files       handles[openFile]
	// fileCalls has the calls on files that have not returned, other than accesses, by their Seq.
	fileCalls handles[fileCall]
}

// Allocation is a range of host or device memory that the trace defines.
type Allocation struct {
	op.Span
	Memory schema.Memory
	MadeBy op.Call // it has no Operation if that is not known
}

// comm is a communicator, with counts of what this rank has done on it.
type comm struct {
	op.Comm
	children     Siblings
	isTeam       bool  // it is a SHMEM team
	collectives  int64 // collective calls entered
	persistents  int64 // persistent collective requests created
	lastOnStream int64 // the number of the latest collective on a GPU stream
	windows      int64
	files        int64
}

// Siblings counts the communicators that were created from one parent, or from none. The key is a hash of their
// members, parent and tag.
type Siblings map[uint64]uint64

// Identify returns the scope of a new communicator. All members get the same scope, because each creates communicators
// with the same members, parent and tag in the same order. For a communicator without a parent, parent and tag are 0.
func (s Siblings) Identify(definition *schema.Event, parent op.Scope, tag int64) op.Scope {
	// A trace that begins in the middle of a job gives the scope explicitly, because the counts are lost.
	if identity := definition.Arg(schema.RoleIdentity); identity != 0 {
		return op.Scope(identity)
	}
	members := op.Scope(1).Child(definition.List(schema.RoleMembers)...) + op.Scope(1).Child(definition.List(schema.RoleRemoteMembers)...)
	key := members.Child(definition.Arg(schema.RoleKey))
	if parent != 0 {
		key = (key + op.Scope(tag)).Child(int64(parent))
	}
	s[uint64(key)]++
	return key.Child(int64(s[uint64(key)]))
}

// TagOf returns the tag for Identify, given the call that creates a communicator and its tag argument. The result is 0
// only for a call that takes no tag, because a call with tag 0 need not keep its order with such calls.
func TagOf(maker *schema.Operation, tag int64) int64 {
	if maker == nil || !maker.Takes(schema.RoleTag) {
		return 0
	}
	return tag + 1
}

// NewDefinitions returns the empty definitions of a process.
func NewDefinitions(process *op.Process) *Definitions {
	return &Definitions{job: process.Job, rank: process.Rank, roots: Siblings{}}
}

// Type returns the datatype with a handle, or nil if the handle is not defined.
func (d *Definitions) Type(handle int64) *datatype.Type { return d.types.get(handle) }

// Comm returns the communicator with a handle. It returns nil if the handle is not defined, or if a member is outside
// the job.
func (d *Definitions) Comm(handle int64) *op.Comm {
	if c := d.comms.get(handle); c != nil {
		return &c.Comm
	}
	return nil
}

// Allocation returns the allocation with a handle, or nil.
func (d *Definitions) Allocation(handle int64) *Allocation { return d.allocations.get(handle) }

// Define applies an event that defines or releases a handle. maker is the call that the event occurred in, and has no
// Operation if there is none. tag is TagOf that call.
func (d *Definitions) Define(event *schema.Event, maker op.Call, tag int64) error {
	switch event.Operation {
	case schema.DefineElement, schema.DefineType:
		return d.defineType(event)
	case schema.DefineComm:
		return d.defineComm(event, tag)
	case schema.DefineAllocation:
		return d.defineAllocation(event, maker)
	case schema.DefineFile:
		return d.defineFile(event)
	case schema.Undefine:
		d.files.remove(event.Handle)
		d.types.remove(event.Handle)
		d.comms.remove(event.Handle)
		d.allocations.remove(event.Handle)
	}
	return nil
}

func (d *Definitions) defineType(event *schema.Event) error {
	defined, err := datatype.Define(event, d.types.all)
	if err != nil {
		return err
	}
	if d.anyRounding && event.Operation == schema.DefineElement {
		defined = defined.WithAnyRounding()
	}
	d.types.set(event.Handle, defined)
	return nil
}

func (d *Definitions) defineAllocation(event *schema.Event, maker op.Call) error {
	start, size := event.Arg(schema.RoleAddress), event.Arg(schema.RoleSize)
	if size <= 0 || start < 0 || max(start, size) > maxAddress {
		return errors.New("an allocation has an impossible range")
	}
	d.allocations.set(event.Handle, &Allocation{op.Span{Start: start, End: start + size}, schema.Memory(event.Arg(schema.RoleMemory)), maker})
	return nil
}

// NewComm decodes the definition of a communicator or a team. Its scope is left to Siblings.Identify.
func NewComm(job *op.Job, definition *schema.Event) (op.Comm, error) {
	local, localErr := job.Group(definition.List(schema.RoleMembers))
	remote, remoteErr := job.Group(definition.List(schema.RoleRemoteMembers))
	if localErr != nil || remoteErr != nil {
		return op.Comm{}, errors.Join(localErr, remoteErr)
	}
	c := op.Comm{
		Groups: [2]*op.Group{local, remote}, Rank: definition.Arg(schema.RoleRank), Cartesian: definition.Flags&schema.FlagCartesian != 0,
		Sources: definition.List(schema.RoleSources), Destinations: definition.List(schema.RoleDestinations),
	}
	// Both groups of an intercommunicator must list the two in the same order.
	if c.IsInter() && slices.Compare(remote.Runs, local.Runs) < 0 {
		c.Groups, c.Side = [2]*op.Group{remote, local}, 1
	}
	if c.Rank < 0 || c.Rank >= int64(len(local.Ranks)) {
		return op.Comm{}, errNotAMember
	}
	return c, nil
}

var errNotAMember = errors.New("it is not a member of its own communicator")

func (d *Definitions) defineComm(event *schema.Event, tag int64) error {
	decoded, err := NewComm(d.job, event)
	if err != nil {
		return err
	}
	c := &comm{Comm: decoded, isTeam: event.Arg(schema.RoleKey) != 0, children: Siblings{}}
	if parent := d.comms.get(event.Object); parent != nil {
		c.Scope = parent.children.Identify(event, parent.Scope, tag)
	} else {
		c.Scope = d.roots.Identify(event, 0, 0)
	}
	switch {
	case c.IsForeign():
	case c.Self() != d.rank:
		return errNotAMember
	default:
		d.comms.set(event.Handle, c)
	}
	return nil
}

// Segment returns count items of a datatype at an address, and whether the datatype is known and the numbers are
// possible. If not, the segment has no type.
func (d *Definitions) Segment(address, count, typeHandle int64) (segment op.Segment, valid bool) {
	layout := d.types.get(typeHandle)
	if layout == nil || !layout.Fits(count) || max(address, -address) > maxAddress {
		return op.Segment{Address: address, Count: count}, false
	}
	return op.Segment{Address: address, Count: count, Type: layout}, true
}

// Describe fills in the layout of a call's source or destination, which the call must have.
func (d *Definitions) Describe(b *op.Buffer, event *schema.Event, side schema.Side) error {
	given, countsRole := &event.Send, schema.RoleSendCounts
	if side == schema.SideRecv {
		given, countsRole = &event.Recv, schema.RoleRecvCounts
	}
	b.Segments, b.Allocation = given.Segments, given.Allocation
	if allocation := d.allocations.get(given.Allocation); allocation != nil {
		b.Memory = allocation.Memory
	}
	counts := event.List(countsRole)
	if counts == nil {
		first, valid := d.Segment(given.Address, given.Count, given.Type)
		if valid && given.Segments > 1 {
			valid = given.Count <= maxAddress/given.Segments && first.Type.Fits(given.Count*given.Segments)
		}
		if !valid {
			first.Type = nil
		}
		b.First, b.Unknown = first, !valid
		b.Measure()
		return nil
	}
	// The roles of a side's counts, offsets and types follow each other.
	offsets, types := event.List(countsRole+1), event.List(countsRole+2)
	if int64(min(len(counts), len(offsets), len(types))) != given.Segments {
		return fmt.Errorf("call %d has lists of the wrong length", event.Seq)
	}
	b.First.Address, b.Listed = given.Address, make([]op.Segment, given.Segments)
	for i := range b.Listed {
		segment, valid := d.Segment(given.Address+offsets[i], counts[i], types[i])
		b.Listed[i], b.Unknown = segment, b.Unknown || !valid && counts[i] != 0
	}
	b.Measure()
	return nil
}

// handles maps the handles of one kind to their objects. It caches the last lookup, since most calls name the same
// handle as the call before.
type handles[T any] struct {
	last     *T
	lastUsed int64
	all      map[int64]*T
}

func (h *handles[T]) get(handle int64) *T {
	if handle != h.lastUsed && len(h.all) > 0 {
		h.last, h.lastUsed = h.all[handle], handle
	}
	return h.last
}

func (h *handles[T]) set(handle int64, value *T) {
	if h.all == nil {
		h.all = map[int64]*T{}
	}
	h.all[handle], h.last, h.lastUsed = value, value, handle
}

func (h *handles[T]) remove(handle int64) {
	delete(h.all, handle)
	h.last, h.lastUsed = nil, handle
}
