package script

import (
	"cmp"
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checkMembers refuses a group that has a process outside the job, or one process twice.
func (p *pass) checkMembers(group *lowered.Group) error {
	if !p.validGroups[group] && (group.Foreign || len(slices.Compact(slices.Sorted(slices.Values(group.Ranks)))) < len(group.Ranks)) {
		return errors.New("it involves a process outside the job")
	}
	p.validGroups[group] = true
	return nil
}

// groupOf validates a communicator's definition and returns its group. The caller must set the scope.
func (r *rank) groupOf(definition *schema.Event) (*Group, error) {
	comm, err := lower.NewComm(r.lowering.Job, definition)
	if err != nil {
		return nil, err
	}
	if comm.Self() != int64(r.index) {
		err = errors.New("the rank is not where its group says")
	}
	return &Group{Comm: comm}, cmp.Or(r.checkMembers(comm.Groups[0]), r.checkMembers(comm.Groups[1]), err)
}

// predefined returns the group of size consecutive ranks from first on. It ignores the members that the trace lists.
func (r *rank) predefined(layer schema.Layer, first, size int) *Group {
	members, _ := r.lowering.Group([]int64{int64(first), 1, int64(size)})
	return &Group{Comm: lowered.Comm{Scope: r.scope(int64(layer[0]), int64(first), int64(size)), Groups: [2]*lowered.Group{members, {}}, Rank: int64(r.index - first)}}
}

// definePredefined registers MPI_COMM_WORLD and MPI_COMM_SELF, which a trace defines in that order.
func (r *rank) definePredefined(definition *schema.Event) {
	r.predefinedComms++
	switch r.predefinedComms {
	case 1:
		r.objects[definition.Handle] = &Object{Class: ClassComm, Name: "MPI_COMM_WORLD", group: r.predefined(schema.LayerMPI, 0, len(r.Processes))}
	case 2:
		r.objects[definition.Handle] = &Object{Class: ClassComm, Name: "MPI_COMM_SELF", group: r.predefined("self", r.index, 1)}
	}
}

// setObject sets the object that the call is made on.
func (r *rank) setObject(op *Op, class Class) error {
	op.On = r.object(op, r.call.Object, class)
	if op.On == nil {
		return unknown("a communicator or window")
	}
	op.Group = op.On.group
	return nil
}

// barrierGroup returns the group of the current call if its members must be lowered together, or nil. That holds for
// barriers, and for the calls at which peers may start or stop writing a member's memory.
func (r *rank) barrierGroup() *Group {
	operation, object := r.call.Operation, r.objects[r.call.Object]
	exposes := operation.Kind == schema.KindCreateWindow || operation.Kind == schema.KindFreeWindow ||
		operation.Kind == schema.KindCollective && operation.Layer == schema.LayerSHMEM
	waits := exposes || lower.IsBarrier(operation, false)
	if object == nil || !waits || operation.Takes(schema.RoleStream) {
		return nil
	}
	return object.group
}

func (r *rank) createComm(op *Op) (err error) {
	c := r.call
	createsIntercomm := c.Operation.Name == "MPI_Intercomm_create"
	if c.Operation.Variant == schema.VariantBridge && !createsIntercomm {
		return errUnsupported
	}
	if err := r.setObject(op, ClassComm); err != nil {
		return err
	}
	definition := c.definition(schema.DefineComm)
	if definition != nil {
		op.MadeGroup, err = r.groupOf(definition)
		if err != nil {
			return err
		}
		op.Members = op.MadeGroup.Members()
	}
	group := op.MadeGroup
	if err := r.assignScope(op, definition, createsIntercomm); err != nil {
		return err
	}
	if err := setTopology(op); err != nil {
		return err
	}
	op.make(ClassComm).group = group
	if group != nil {
		r.objects[definition.Handle] = op.Made
	}
	if c.Operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
	}
	return nil
}

// assignScope matches a call that creates a communicator with the other members' calls, and gives the communicator its
// scope. Where the call is collective over the parent, the scope derives from its sequence number there, so that false
// definitions cannot make two communicators swap identities.
func (r *rank) assignScope(op *Op, definition *schema.Event, createsIntercomm bool) error {
	group := op.MadeGroup
	if !createsIntercomm && op.Name() != "MPI_Comm_create_group" {
		channel, err := r.enterCollective(op, op.Group, collectiveArgs{})
		if group != nil {
			group.Scope = lower.Siblings{}.Identify(definition, r.scope(int64(channel.Scope), channel.Tag), 0)
		}
		return err
	}
	if group == nil || createsIntercomm && !group.IsInter() {
		return errOmitted
	}
	group.Scope = r.siblings.Identify(definition, 0, 0)
	_, err := r.enterCollective(op, group, collectiveArgs{})
	return err
}

func (r *rank) freeComm(op *Op) error {
	if r.setObject(op, ClassComm) != nil || op.On.Name != "" {
		return errOmitted
	}
	op.free(op.On)
	return nil
}
